// graphile-worker's side of graphile.py. Arguments: the folder with its packages, then `migrate`
// to make its tables in place of working.
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";

const [home, action] = process.argv.slice(2);
const { Logger, run, runMigrations } = createRequire(`${home}/`)("graphile-worker");

let hasBegun = false;

function job() {
  if (hasBegun) return;
  hasBegun = true;
  writeFileSync("begun", "");
}

const options = {
  logger: new Logger(() => () => {}),
  preset: {
    worker: {
      connectionString: process.env.BENCH_POSTGRES_URL,
      concurrentJobs: 100,
      maxPoolSize: 25,
      localQueue: { size: 2000 },
      completeJobBatchDelay: 25,
      failJobBatchDelay: 25,
    },
  },
};

await (action === "migrate" ? runMigrations(options) : run({ ...options, taskList: { job } }));

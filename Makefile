PYTHON ?= python3
BIN := .venv/bin
LEAN_ON_LIBRARIES := tests/arq tests/contrib tests/servers tests/test_contract.py tests/test_dashboard.py \
	tests/test_settings.py tests/engine/test_schedules.py \
	$(patsubst %,tests/cli/test_%.py,actions command enqueue enqueue_file reloading reports wear) \
	$(patsubst %,tests/python/test_%.py,arguments equal_values fake_queue signatures spans) \
	$(patsubst %,tests/web/test_%.py,access input stalled_requests telemetry)
CLIENTS := tests/web/clients
EXTRAS := django local otel sentry sqlalchemy testing

.PHONY: run run-producer run-worker redis-up test test-slow test-oldest test-browser lint lint-lua coverage build \
	bench bench-scale chaos soak requirements sample-logs docker-up docker-down

run: .venv/run-ready  ## The producer, a worker and, if need be, a local Redis
	@exec $(BIN)/workqueue dev

run-producer: .venv/run-ready
	@exec $(BIN)/python producer.py

run-worker: .venv/run-ready
	@exec $(BIN)/python worker.py

redis-up: .venv/run-ready  ## Only the local Redis
	@exec $(BIN)/workqueue redis

test: lint
	$(BIN)/python -m compileall -q workqueue  # the tests start it hundreds of times
	$(BIN)/pytest -n 3

test-slow: .venv/dev-ready $(CLIENTS)/node_modules  ## Chaos, crashes, generated clients and Postgres
	$(BIN)/pytest -n 2 -m slow

test-oldest: .venv-oldest/ready  ## The tests that lean on a library, with each at its floor
	.venv-oldest/bin/pytest -n 3 -m "not browser" $(LEAN_ON_LIBRARIES)

test-browser: .venv/dev-ready  ## Needs Chromium on PATH
	$(BIN)/pytest -m browser

lint: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

lint-lua:  ## Needs luacheck on PATH
	luacheck --quiet workqueue/store/lua

coverage: .venv/dev-ready
	$(BIN)/coverage erase
	$(BIN)/coverage run -m pytest -n 3
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report

build: .venv/dev-ready
	$(BIN)/python -m build

bench: .venv/dev-ready  ## Some rows need wrk, Node.js or Postgres's server programs
	$(BIN)/python -m bench $(ARGS)

bench-scale: .venv/dev-ready
	$(BIN)/python -m bench.scale $(ARGS)

chaos: .venv/dev-ready
	$(BIN)/python -m chaos.run $(ARGS)

soak: .venv/dev-ready
	$(BIN)/python -m chaos.soak $(ARGS)

docker-up:
	docker compose up --build --detach

docker-down:
	docker compose down

requirements: .venv/dev-ready  ## requirements.txt, from pyproject.toml
	$(BIN)/python -m tools.requirements

sample-logs: .venv/run-ready  ## sample-logs.txt, from a real run
	$(BIN)/python -m tools.sample_logs

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null || { \
		echo "WorkQueue needs Python 3.15 or newer: install it, or name one, as in make PYTHON=python3.15" >&2; \
		exit 1; }
	@$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

$(CLIENTS)/node_modules: $(CLIENTS)/package-lock.json  # needs Node.js 26
	cd $(CLIENTS) && npm ci --no-audit --no-fund
	@touch $@

.venv/run-ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[local]'
	@touch $@

.venv/dev-ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[django,local,otel,sentry,sqlalchemy,testing,dev]'
	$(BIN)/python -m pip install --quiet --no-deps arq  # it would hold redis-py at 5
	@touch $@ .venv/run-ready

# The second install brings the tests' own tools, and may not move what the first has chosen.
.venv-oldest/ready: pyproject.toml .venv/dev-ready
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-oldest
	$(BIN)/uv pip compile --quiet --python .venv-oldest --resolution lowest-direct \
		$(EXTRAS:%=--extra %) pyproject.toml > .venv-oldest/floors.txt
	$(BIN)/uv pip install --quiet --python .venv-oldest --requirements .venv-oldest/floors.txt \
		--editable . aiosqlite arq eventlet gevent httpx hypothesis numpy opentelemetry-sdk \
		'psycopg[binary,pool]' pytest-timeout pytest-xdist trustme
	@touch $@

// What is typed into the enqueue form outlasts a reload or a login, within this tab.

const KEY = "workqueue-draft";

const read = () => JSON.parse(sessionStorage.getItem(KEY));
const forget = () => sessionStorage.removeItem(KEY);

function save(form, isSent) {
  const fields = Object.fromEntries(new FormData(form));
  sessionStorage.setItem(KEY, JSON.stringify({ fields, isSent }));
}

function restore(form, { fields }) {
  for (const [name, value] of Object.entries(fields)) {
    const field = form.elements.namedItem(name);
    if (!field || field.value === value) continue;
    field.value = value;
    field.closest("details")?.setAttribute("open", "");
  }
  save(form, false);
}

for (const kind of ["input", "submit"]) {
  document.addEventListener(kind, ({ target }) => {
    const form = target.closest("#enqueue");
    if (form) save(form, kind === "submit");
    if (target.matches("#logout")) forget();
  });
}

const form = document.getElementById("enqueue");
if (read()?.isSent && document.getElementById("notice")) forget();
else if (form && read()) restore(form, read());

// Keeps the page fresh by fetching it again and changing only what differs. Every page works
// without this script.

import "./draft.js";

const REFRESH_MS = 3000;
const REST_FACTOR = 10;
const TIMEOUT_MS = 15000;
const NOTICE_MS = 10000;
const READERS_OWN = ["open", "style"]; // An unfolded attempt, a resized text box.
const PAUSED_KEY = "workqueue-paused";
const VIEW_KEY = "workqueue-view";

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const boxes = () => all("input[type=checkbox][name=id]");

// Ticked rows and marked text stay as they are, even if new tasks would push them off the page.
function isHeld(node) {
  const marked = getSelection();
  const isMarked = !marked.isCollapsed && marked.containsNode(node, true);
  if (node.nodeType !== Node.ELEMENT_NODE) return isMarked;
  return node.hasAttribute("data-hold") && (isMarked || node.querySelector(":checked") !== null);
}

// A form's `id` property is its field of that name, if it has one.
const keyOf = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;

function patch(node, fresh) {
  if (isHeld(node)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_OWN.includes(name) || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  patchChildren(node, fresh);
}

// Moving an element costs it the focus and its scroll position, so it moves only if it must.
function patchChildren(parent, fresh) {
  const unmatched = new Map();
  for (const node of parent.childNodes) {
    if (!unmatched.has(keyOf(node))) unmatched.set(keyOf(node), []);
    unmatched.get(keyOf(node)).push(node);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const known = unmatched.get(keyOf(child))?.shift();
    if (known) patch(known, child);
    return known ?? child;
  });
  for (const node of [...unmatched.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    const staysPut = node.parentNode === parent && node.nodeType === Node.ELEMENT_NODE;
    if (node === next || (staysPut && isAfter(node, next))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

const isAfter = (node, other) =>
  other?.compareDocumentPosition(node) === Node.DOCUMENT_POSITION_FOLLOWING;

// A form or a question stays as it is, but its banners follow.
async function refresh() {
  const isStill = byId("main").hasAttribute("data-still");
  const { banners, here } = document.body.dataset;
  let reply, html;
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    reply = await fetch(isStill ? banners : location.href, { headers: { "X-Refresh": "1" }, signal });
    html = await reply.text();
  } catch {
    html = "";
  }
  if (reply?.status === 401) return location.assign(here);
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const isReachable = fresh.getElementById("banners") !== null;
  const isCurrent = isReachable && reply.status < 500;
  const isTyping = byId("enqueue")?.contains(document.activeElement);
  const focused = document.activeElement;
  byId("unreachable").hidden = isReachable;
  document.body.classList.toggle("stale", !isCurrent && !isStill && !byId("away"));
  if (isReachable) patch(byId("banners"), fresh.getElementById("banners"));
  if (isCurrent && isStill) {
    for (const count of all("#navigation .count")) patch(count, fresh.getElementById(count.id));
  } else if (isCurrent) {
    patch(byId("navigation"), fresh.getElementById("navigation"));
    if (!isTyping) patch(byId("main"), fresh.getElementById("main"));
    document.title = fresh.title;
  }
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
  showSelection();
}

async function keepFresh(toggle) {
  const isLive = () => sessionStorage.getItem(PAUSED_KEY) !== "true";
  const show = () => toggle.setAttribute("aria-pressed", isLive());
  toggle.addEventListener("click", () => {
    sessionStorage.setItem(PAUSED_KEY, isLive());
    show();
  });
  show();
  toggle.hidden = false;
  let pause = REFRESH_MS;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    const began = performance.now();
    if (isLive() && !document.hidden) await refresh();
    // A page that searches must not keep Redis busy. One that waits out an outage does not.
    const isDown = byId("outage") || !byId("unreachable").hidden;
    pause = Math.max(REFRESH_MS, isDown ? 0 : REST_FACTOR * (performance.now() - began));
  }
}

function showSelection() {
  const selectAll = byId("select-all");
  if (!selectAll) return;
  const count = boxes().filter((box) => box.checked).length;
  selectAll.checked = count === boxes().length;
  selectAll.indeterminate = count > 0 && !selectAll.checked;
  byId("selected").textContent = count ? `${count} selected, list held` : "None selected";
  for (const button of all("[data-needs-selection]")) button.disabled = count === 0;
}

// A button loads its page anew; the reader should find it as they left it.
function restoreView() {
  const view = JSON.parse(sessionStorage.getItem(VIEW_KEY));
  sessionStorage.removeItem(VIEW_KEY);
  if (view?.href !== location.href || document.querySelector("[autofocus]")) return;
  scrollTo(0, view.top);
  byId(view.focus)?.focus();
}

document.addEventListener("change", ({ target }) => {
  if (target.id === "select-all") for (const box of boxes()) box.checked = target.checked;
  showSelection();
});

document.addEventListener("submit", ({ submitter }) => {
  const view = { href: location.href, top: scrollY, focus: submitter?.id };
  sessionStorage.setItem(VIEW_KEY, JSON.stringify(view));
  if (submitter?.dataset.busy) {
    submitter.disabled = true;
    submitter.dataset.idle = submitter.textContent;
    submitter.textContent = submitter.dataset.busy;
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select") || !byId("search")) return;
  event.preventDefault();
  byId("search").focus();
});

addEventListener("pageshow", () => {
  for (const button of all("[data-idle]")) {
    button.disabled = false;
    button.textContent = button.dataset.idle;
  }
  showSelection();
});

showSelection();
restoreView();
setTimeout(() => byId("notice")?.remove(), NOTICE_MS);
if (byId("live")) keepFresh(byId("live"));
if (byId("searching")) location.replace(byId("next").href);

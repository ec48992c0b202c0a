// Keeps a page current, and sends its forms, without loading it again.

const REFRESH_MS = 2000;
const PATIENCE_MS = 30000;
const NOTICE_MS = 10000;

const trouble = document.getElementById("trouble");
const notice = document.getElementById("notice");
let newestRequest = 0;
let acting = false;
let pressed = false;
let noticeTimer;

async function load(url, method) {
  const response = await fetch(url, { method, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.redirected || response.status === 401) location.reload(); // to the login form
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// Whether changing this section could move a button from under a click, or drop a selection.
function inUse(section) {
  const selection = getSelection();
  return (
    (matchMedia("(hover: hover)").matches && section.querySelector("button:hover")) ||
    (!selection.isCollapsed && section.contains(selection.anchorNode))
  );
}

// A button is known by what it does, so that one with the focus never comes to do something else.
function key(node) {
  return `${node.nodeName} ${node.id ?? ""} ${node.getAttribute?.("action") ?? ""}`;
}

// Changes only what differs, so that the focus, the scroll position and the charts stay as they are.
function patch(old, fresh, force) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.drawn && fresh.dataset.figure) {
    old.dataset.figure = fresh.dataset.figure;
    return;
  }
  if (!force && old.matches("section") && inUse(old)) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

  // Children that stay are never moved, since that would take their focus away.
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const kept = counterpart(child, next);
    if (!kept) {
      old.insertBefore(child, next);
      continue;
    }
    while (next !== kept) next = removed(next);
    next = kept.nextSibling;
    patch(kept, child, force);
  }
  while (next) next = removed(next);
}

// Whatever stands before the match is dropped, so only an id is worth passing another id for, and text passes nothing.
function counterpart(child, first) {
  for (let node = first; node; node = node.nextSibling) {
    if (key(node) === key(child)) return node;
    if (child.nodeType !== Node.ELEMENT_NODE || (node.id && !child.id)) break;
  }
  return null;
}

function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

async function refresh(force) {
  const request = ++newestRequest;
  let page;
  try {
    page = await load(location.href, "GET");
  } catch {
    // Reported below.
  }
  if (request !== newestRequest || (!force && (pressed || acting))) return;
  const cause = page?.getElementById("trouble")?.textContent;
  const problem = cause ?? "The dashboard's server does not answer, so nothing here is current. This page keeps trying.";
  if (trouble.textContent !== problem) trouble.textContent = problem;
  if (problem) return;
  for (const id of ["header", "main"]) patch(document.getElementById(id), page.getElementById(id), force);
  drawFigures();
}

function tell(message) {
  notice.replaceChildren(message);
  clearTimeout(noticeTimer);
  if (!message.matches(".failed")) noticeTimer = setTimeout(() => notice.replaceChildren(), NOTICE_MS);
}

async function act(form) {
  const answer = await load(form.action, "POST").catch(() => null);
  const textContent = "The dashboard's server gave no answer, so that may not have been saved.";
  const silence = Object.assign(document.createElement("div"), { className: "failed", textContent });
  tell(answer?.querySelector("#notice > div") ?? silence);
  await refresh(true);
}

// Clicks on different buttons are sent in turn, and none is lost while the one before is under way.
let sending = Promise.resolve();
document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  sending = sending.then(async () => {
    acting = true;
    await act(form).finally(() => {
      acting = false;
      form.ariaBusy = null;
    });
  });
});

// The second half of a double click would land on whatever has taken the button's place.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
  else if (event.target.closest("#notice") && !event.target.closest("button")) notice.replaceChildren();
});
for (const type of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
  document.addEventListener(type, () => (pressed = type === "pointerdown"));
}

async function keepCurrent() {
  try {
    if (!document.hidden && !acting) await refresh(false);
  } finally {
    setTimeout(keepCurrent, REFRESH_MS);
  }
}
setTimeout(keepCurrent, REFRESH_MS);

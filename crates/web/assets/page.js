// Keeps the page current, and sends its forms. All markup comes from the server.

import { draftsOf, forgetDrafts, hasDrafts, remembered, remember, showReview } from "./review.js";

/** @type {{ morph: (old: Element, fresh: Element, options: object) => void }} */
const morpher = /** @type {any} */ (globalThis).Idiomorph;
/** How long a button that decides something is off, after its question has changed or moved. */
const SETTLE_MS = 600;
const RETRY_MS = 1000;

let timer = 0;
let isLoading = false;
let isStale = false;

/** @param {string} text @param {boolean} isError @returns {void} */
function say(text, isError) {
  const answer = document.createElement("p");
  answer.textContent = text;
  answer.className = isError ? "error" : "";
  document.getElementById("answer")?.replaceChildren(answer);
  setTimeout(() => answer.remove(), isError ? 20000 : 6000);
}

/** Where each deciding button is, and what it is about.
 * @returns {Map<HTMLButtonElement, string>} */
function decisions() {
  const buttons = [...document.querySelectorAll("button[data-decides]")].filter((it) => it instanceof HTMLButtonElement);
  return new Map(buttons.map((it) => [it, `${it.form?.dataset.seen} ${it.value} ${Math.round(it.getBoundingClientRect().top)}`]));
}

/** Makes the page like `fresh`, and keeps what the person has opened, loaded or typed.
 * @param {Document} fresh @returns {void} */
function morph(fresh) {
  const [old, next, before] = [document.getElementById("page"), fresh.getElementById("page"), decisions()];
  if (!old || !next) return;
  /** @param {Element} kept @param {Element} other @returns {boolean} */
  const beforeNodeMorphed = (kept, other) => {
    if (kept.id && kept.matches("textarea, select, input:not([type=hidden])")) return false;
    const version = kept.getAttribute?.("data-version");
    return !version || version !== other.getAttribute("data-version");
  };
  /** @param {string} name @returns {boolean} */
  const beforeAttributeUpdated = (name) => !["open", "disabled", "aria-busy"].includes(name);
  morpher.morph(old, next, { callbacks: { beforeNodeMorphed, beforeAttributeUpdated } });
  document.title = fresh.title;
  restore();
  for (const [button, question] of decisions()) {
    if (before.get(button) === question) continue;
    button.disabled = true;
    setTimeout(() => (button.disabled = false), SETTLE_MS);
  }
}

/** @returns {void} */
function restore() {
  for (const box of document.querySelectorAll("textarea")) {
    if (box.id && box.value === box.defaultValue) box.value = remembered(box.id) ?? box.value;
  }
  showReview();
}

/** @returns {Promise<void>} */
async function refresh() {
  isStale = true;
  if (isLoading) return;
  clearTimeout(timer);
  [isLoading, isStale] = [true, false];
  let wait = RETRY_MS;
  try {
    const url = new URL(location.href);
    url.searchParams.set("have", document.querySelector(".change")?.getAttribute("data-version") ?? "");
    const response = await fetch(url);
    if (!response.ok) throw new Error(await response.text());
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    morph(fresh);
    wait = isStale ? 0 : Number(fresh.body.dataset.shelfLife);
    document.body.classList.remove("offline");
    if (changes?.readyState === EventSource.CLOSED) listen();
  } catch {
    document.body.classList.add("offline");
  }
  timer = setTimeout(refresh, wait);
  isLoading = false;
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} button @returns {Promise<void>} */
async function send(form, button) {
  const fields = new URLSearchParams([...new FormData(form, button)].map(([name, value]) => [name, String(value)]));
  // A task's card on the overview sends the drafts that were written on the task's own page.
  const scope = form.matches(".review") ? undefined : (fields.get("task") ?? undefined);
  const drafts = fields.has("task") ? draftsOf(scope) : [];
  const plan = form.querySelector("textarea.yaml");
  if (plan instanceof HTMLTextAreaElement && plan.value === plan.defaultValue) fields.delete("value");
  fields.set("seen", form.dataset.seen ?? "");
  fields.set("comments", JSON.stringify(drafts));
  // The person may type on while the form is under way, so only what was sent is taken out.
  const box = form.querySelector("textarea");
  const sentText = box?.value ?? "";
  const response = await fetch(form.getAttribute("action") ?? "", { method: "POST", body: fields });
  say(await response.text(), !response.ok);
  if (!response.ok) return;
  if (box?.name === "text") remember(box.id, (box.value = box.value.replace(sentText, "")));
  if (fields.has("task")) forgetDrafts(drafts, scope);
  const next = response.headers.get("go-to");
  if (next) location.assign(new URL(next, document.baseURI));
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const [form, action] = [event.target, event.submitter?.getAttribute("value") ?? ""];
  const leavesDrafts = ["merge", "merge_partial", "pull_request"].includes(action) && hasDrafts();
  const question = leavesDrafts ? "You have comments on lines that are not sent. Go on without them?" : event.submitter?.dataset.confirm;
  if (!(form instanceof HTMLFormElement) || form.ariaBusy || (question && !confirm(question))) return;
  form.ariaBusy = "true";
  await send(form, event.submitter).catch(() => say("That was not sent, since the page has lost its server.", true));
  form.ariaBusy = null;
  await refresh();
});

document.addEventListener("click", async (event) => {
  const button = event.target instanceof Element ? event.target.closest("button") : null;
  // The second half of a double click may land on the next question.
  if (button?.dataset.decides !== undefined && event.detail > 1) event.preventDefault();
  const [url, part] = [button?.dataset.load, button?.closest("[data-loads]")];
  if (!url || !part) return;
  try {
    const response = await fetch(url);
    if (!response.ok) return say(await response.text(), true);
    part.replaceChildren(...new DOMParser().parseFromString(await response.text(), "text/html").body.childNodes);
    showReview();
  } catch {
    say("That cannot be loaded, since the page has lost its server.", true);
  }
});

document.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLTextAreaElement && target.name) remember(target.id, target.value);
});

// A browser has few connections to one host, so a hidden tab gives its own up.
/** @type {EventSource | undefined} */
let changes;

/** @returns {void} */
function listen() {
  changes?.close();
  changes = document.hidden ? undefined : new EventSource("events");
  for (const name of ["open", "message", "error"]) changes?.addEventListener(name, refresh);
}

document.addEventListener("visibilitychange", listen);
restore();
listen();

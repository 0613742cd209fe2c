// A review in the making: viewed marks and draft comments. The browser keeps them until they are sent.

/** @typedef {{ id: string, file: string, side: string, first: number, last: number, quote: string, commit: string, text: string }} Draft */

/** @param {string} name @returns {string | null} */
export function remembered(name) {
  return localStorage.getItem(`${document.body.dataset.run} ${name}`);
}

/** @param {string} name @param {string} value @returns {void} */
export function remember(name, value) {
  const key = `${document.body.dataset.run} ${name}`;
  if (value) localStorage.setItem(key, value);
  else localStorage.removeItem(key);
}

/** The page's diff, whose data names its scope and its commit.
 * @returns {DOMStringMap} */
function change() {
  const element = document.querySelector(".change");
  return element instanceof HTMLElement ? element.dataset : {};
}

/** @param {string | undefined} scope A task's id, or nothing for the whole run.
 * @returns {Draft[]} */
function allDrafts(scope = change().scope) {
  return JSON.parse(remembered(`drafts ${scope}`) ?? "[]");
}

/** @param {Draft[]} drafts @returns {void} */
function keep(drafts) {
  remember(`drafts ${change().scope}`, drafts.length ? JSON.stringify(drafts) : "");
  const count = document.getElementById("draft-count");
  const written = draftsOf().length;
  if (count) count.textContent = written ? `${written} ${written === 1 ? "comment" : "comments"} on lines will be sent with this.` : "";
}

/** @param {string | undefined} scope @returns {Draft[]} */
export function draftsOf(scope = change().scope) {
  return allDrafts(scope).filter((draft) => draft.text.trim());
}

/** Whether any diff of this run has a comment that is not sent yet.
 * @returns {boolean} */
export function hasDrafts() {
  const start = `${document.body.dataset.run} drafts `;
  return Object.keys(localStorage).some((key) => key.startsWith(start) && draftsOf(key.slice(start.length)).length);
}

/** Follows a review that was sent. A comment that has been edited since stays.
 * @param {Draft[]} sent @param {string | undefined} scope @returns {void} */
export function forgetDrafts(sent, scope = change().scope) {
  const left = draftsOf(scope).filter((draft) => !sent.some((other) => other.id === draft.id && other.text === draft.text));
  remember(`drafts ${scope}`, left.length ? JSON.stringify(left) : "");
  if (scope === change().scope) remember(`reviewed ${scope}`, change().commit ?? "");
  showReview();
}

/** @param {Draft} draft @returns {Element | undefined} The row of its last line, if that is shown as it was. */
function rowOf(draft) {
  const file = [...document.querySelectorAll(".file")].find((it) => it.getAttribute("data-file") === draft.file);
  const row = file?.querySelector(`tr[data-${draft.side}="${draft.last}"]`);
  return row && draft.quote.split("\n").at(-1) === row.querySelector(".code")?.textContent ? row : undefined;
}

/** @param {Draft} draft @returns {void} */
function showDraft(draft) {
  const [row, shown] = [rowOf(draft), document.getElementById(draft.id)];
  if (shown && (shown.previousElementSibling === row || (!row && shown.closest("#loose-drafts")))) return;
  const editor = shown ?? document.querySelector("template")?.content.querySelector("tr")?.cloneNode(true);
  if (!(editor instanceof HTMLElement)) return;
  const [box, label] = [editor.querySelector("textarea"), editor.querySelector("small")];
  const lines = draft.first === draft.last ? draft.last : `${draft.first}-${draft.last}`;
  editor.id = draft.id;
  if (box) box.value = draft.text;
  if (label) label.textContent = `${draft.file}:${lines}${draft.side === "old" ? ", before the change" : ""}${row ? "" : `\n${draft.quote}`}`;
  if (row) row.after(editor);
  else document.getElementById("loose-drafts")?.append(editor);
}

/** Brings the diff into line with what the browser has kept.
 * @returns {void} */
export function showReview() {
  const drafts = allDrafts();
  for (const editor of document.querySelectorAll("tr.comment")) {
    if (!drafts.some((draft) => draft.id === editor.id)) editor.remove();
  }
  drafts.forEach(showDraft);
  keep(drafts);
  for (const box of document.querySelectorAll("input[data-viewed]")) {
    if (box instanceof HTMLInputElement) box.checked = remembered(`viewed ${box.dataset.viewed}`) !== null;
  }
  const [link, reviewed] = [document.getElementById("since"), remembered(`reviewed ${change().scope}`)];
  link?.toggleAttribute("hidden", !reviewed || reviewed === change().latest);
  link?.setAttribute("href", `${location.pathname}?since=${reviewed}`);
}

/** Starts a comment on a line. With `extend`, the latest comment on that file reaches to it instead.
 * @param {Element} button @param {boolean} extend @returns {void} */
function comment(button, extend) {
  const [side, line] = [button.getAttribute("data-side") ?? "new", Number(button.getAttribute("data-line"))];
  const [section, drafts] = [button.closest(".file"), allDrafts()];
  const file = section?.getAttribute("data-file") ?? "";
  const commit = (side === "old" ? change().since : change().commit) ?? "";
  const isHere = (/** @type {Draft} */ it) => it.file === file && it.side === side && it.commit === commit;
  let draft = drafts.findLast((it) => isHere(it) && (extend || it.last === line));
  if (!draft) {
    draft = { id: `draft-${crypto.randomUUID()}`, file, side, first: line, last: line, quote: "", commit, text: "" };
    drafts.push(draft);
  }
  const [first, last] = [Math.min(draft.first, line), Math.max(draft.last, line)];
  const rows = [...(section?.querySelectorAll(`tr[data-${side}]`) ?? [])].filter((row) => {
    const number = Number(row.getAttribute(`data-${side}`));
    return number >= first && number <= last;
  });
  Object.assign(draft, { first, last, quote: rows.map((row) => row.querySelector(".code")?.textContent).join("\n") });
  document.getElementById(draft.id)?.remove();
  keep(drafts);
  showReview();
  document.getElementById(draft.id)?.querySelector("textarea")?.focus();
}

/** @param {string} selector @param {number} step @returns {void} */
function goTo(selector, step) {
  const all = [...document.querySelectorAll(selector)].filter((it) => it instanceof HTMLElement && it.checkVisibility());
  const current = all.findIndex((it) => it.contains(document.activeElement));
  const below = all.findIndex((it) => it.getBoundingClientRect().top >= 0);
  const next = all[current < 0 ? (below < 0 ? all.length : below) + Math.min(step, 0) : current + step];
  if (!(next instanceof HTMLElement)) return;
  next.focus({ preventScroll: true });
  next.scrollIntoView();
}

document.addEventListener("click", (event) => {
  const button = event.target instanceof Element ? event.target.closest("button") : null;
  if (button?.dataset.line) comment(button, event.shiftKey);
  if (button?.matches(".delete")) {
    keep(allDrafts().filter((draft) => draft.id !== button.closest("tr")?.id));
    showReview();
  }
});

document.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLInputElement && target.dataset.viewed) {
    remember(`viewed ${target.dataset.viewed}`, target.checked ? "yes" : "");
    showReview();
  } else if (target instanceof HTMLTextAreaElement && target.closest("tr.comment")) {
    keep(allDrafts().map((draft) => (draft.id === target.closest("tr")?.id ? Object.assign(draft, { text: target.value }) : draft)));
  }
});

document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("textarea, select, input:not([type=checkbox])");
  if (isTyping && event.key === "Escape" && event.target instanceof HTMLElement) event.target.closest("tr")?.focus();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "j" || event.key === "k") goTo(".file", event.key === "j" ? 1 : -1);
  if (event.key === "n" || event.key === "p") goTo(".finding, tr.comment", event.key === "n" ? 1 : -1);
  const viewed = document.activeElement?.closest(".file")?.querySelector("input");
  if (event.key === "v") viewed?.click();
});

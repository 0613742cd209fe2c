// Keeps the page current, and sends its forms. All markup comes from the server.

/** @type {Map<string, string>} Each part's markup, as the server last sent it. */
const sent = new Map([...document.querySelectorAll("[data-part]")].map((part) => [part.id, part.outerHTML]));
let timer = 0;
let isLoading = false;
let isStale = false;

/** @param {string} text @param {boolean} isError @returns {void} */
function say(text, isError) {
  const answer = document.createElement("p");
  answer.textContent = text;
  answer.className = isError ? "error" : "";
  document.getElementById("answer")?.replaceChildren(answer);
  setTimeout(() => answer.remove(), isError ? 12000 : 4000);
}

/** Swaps a part, and keeps what the person has opened, scrolled or typed in it.
 * @param {Element} old @param {Element} fresh @returns {void} */
function swap(old, fresh) {
  const focused = document.activeElement;
  const open = [...old.querySelectorAll("details[open]")].map((details) => details.id);
  const texts = [...old.querySelectorAll("textarea")];
  const scrolled = [old.scrollTop, old.querySelector(".scroll")?.scrollLeft ?? 0];
  old.replaceWith(fresh);
  for (const id of open) document.getElementById(id)?.setAttribute("open", "");
  for (const text of texts) {
    const empty = document.getElementById(text.id);
    text.placeholder = empty?.getAttribute("placeholder") ?? "";
    empty?.replaceWith(text);
  }
  fresh.scrollTop = scrolled[0];
  fresh.querySelector(".scroll")?.scrollTo(scrolled[1], 0);
  if (focused instanceof HTMLTextAreaElement) focused.focus();
}

/** @returns {Promise<void>} */
async function refresh() {
  isStale = true;
  if (isLoading) return;
  clearTimeout(timer);
  [isLoading, isStale] = [true, false];
  try {
    const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
    // A diff that is being commented on stands still, and so must the button that approves it.
    const parts = document.querySelector("tr.comment") ? "header[data-part], nav[data-part]" : "[data-part]";
    for (const fresh of page.querySelectorAll(parts)) {
      const old = document.getElementById(fresh.id);
      if (!old || sent.get(fresh.id) === fresh.outerHTML) continue;
      sent.set(fresh.id, fresh.outerHTML);
      swap(old, fresh);
    }
    document.title = page.title;
    timer = setTimeout(refresh, isStale ? 0 : Number(page.body.dataset.shelfLife ?? 30000));
  } catch {
    say("The page has lost its server. Run rota web again.", true);
  }
  isLoading = false;
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.ariaBusy) return;
  const fields = [...new FormData(form, event.submitter)].map(([name, value]) => [name, String(value)]);
  // The person may type on while the form is under way, so only what was sent is taken out.
  const box = form.querySelector("textarea");
  const sentText = box?.value ?? "";
  form.ariaBusy = "true";
  try {
    const response = await fetch("act", { method: "POST", body: new URLSearchParams(fields) });
    say(await response.text(), !response.ok);
    if (response.ok && box) {
      box.value = box.value.replace(sentText, "");
      if (!box.value) box.closest("tr.comment")?.remove();
    }
  } finally {
    form.ariaBusy = null;
    await refresh();
  }
});

document.addEventListener("reset", (event) => {
  if (event.target instanceof Element) event.target.closest("tr.comment")?.remove();
  void refresh();
});

document.addEventListener("click", (event) => {
  const button = event.target instanceof Element ? event.target.closest("[data-line]") : null;
  const row = document.querySelector("template")?.content.firstElementChild?.cloneNode(true);
  if (!button || !(row instanceof Element)) return;
  row.querySelector("[name=file]")?.setAttribute("value", button.closest("[data-file]")?.getAttribute("data-file") ?? "");
  row.querySelector("[name=line]")?.setAttribute("value", button.getAttribute("data-line") ?? "");
  button.closest("tr")?.after(row);
  row.querySelector("textarea")?.focus();
});

// A browser has few connections to one host, so a hidden tab gives its own up.
/** @type {EventSource | undefined} */
let changes;

/** @returns {void} */
function listen() {
  changes?.close();
  changes = document.hidden ? undefined : new EventSource("events");
  for (const name of ["open", "message"]) changes?.addEventListener(name, refresh);
}

document.addEventListener("visibilitychange", listen);
listen();

// Searching and filtering. It only hides and shows what is on the page, and never writes markup.
/* global document, window */

const search = /** @type {HTMLInputElement} */ (document.querySelector("#search"));
const boxes = [...document.querySelectorAll("input")].filter((input) => input.type === "checkbox");

const sections = [...document.querySelectorAll("output")].map((count) => {
  const section = /** @type {HTMLElement} */ (count.closest("section"));
  const elements = /** @type {NodeListOf<HTMLElement>} */ (section.querySelectorAll("[data-status]"));
  const entries = [...elements].map((element) => ({
    element,
    statuses: (element.dataset.status ?? "").split(" "),
    text: (element.textContent ?? "").toLowerCase(),
  }));
  return { count, entries };
});

/** Shows what has every word of the search, and a status that is not switched off. */
function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  const off = boxes.filter((box) => !box.checked).map((box) => box.value);
  for (const { count, entries } of sections) {
    let shown = 0;
    for (const { element, statuses, text } of entries) {
      const fits = statuses.some((status) => !off.includes(status)) && words.every((word) => text.includes(word));
      element.toggleAttribute("hidden", !fits);
      shown += Number(fits);
    }
    count.value = shown === entries.length ? `${shown}` : `${shown} of ${entries.length}`;
  }
}

function reset() {
  search.value = "";
  for (const box of boxes) box.checked = true;
  filter();
}

/**
 * Unfolds the finding that a link leads to, even if the search has hidden it.
 * @param {string} hash
 */
function reveal(hash) {
  const finding = document.getElementById(hash.slice(1))?.closest("details");
  if (!finding) return;
  if (finding.hidden) reset();
  finding.open = true;
  finding.scrollIntoView();
  finding.querySelector("summary")?.focus();
}

for (const input of [search, ...boxes]) {
  input.disabled = false;
  input.addEventListener("input", filter);
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") reset();
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
    search.select();
  }
});

document.addEventListener("click", (event) => {
  const href = /** @type {Element} */ (event.target).closest("a")?.getAttribute("href");
  if (!href?.startsWith("#finding-")) return;
  event.preventDefault();
  window.location.hash = href;
  reveal(href);
});

reveal(window.location.hash);

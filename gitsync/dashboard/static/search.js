// The list of apps is whole in the page and is searched here. An app's objects are searched by the server.

const TYPING_MS = 120;

const box = document.getElementById("search");
const rows = document.getElementById("rows");
const searchedHere = rows.dataset.search === "here";
const texts = new WeakMap();
let only = new URLSearchParams(location.search).get("only") ?? "";

function textOf(row) {
  if (!texts.has(row)) {
    const cells = row.querySelectorAll(".who, .badge, .commit, .cause");
    const revision = row.querySelector(".sha")?.title;
    texts.set(row, [row.dataset.tone, revision, ...[...cells].map((cell) => cell.textContent)].join(" ").toLowerCase());
  }
  return texts.get(row);
}

export function filter() {
  if (!searchedHere) return;
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  let shown = 0;
  for (const row of rows.children) {
    const matches = (!only || row.dataset.tone === only) && words.every((word) => textOf(row).includes(word));
    if (row.hidden === matches) row.hidden = !matches;
    shown += matches;
  }
  for (const tile of document.querySelectorAll("[data-only]")) tile.ariaPressed = tile.dataset.only === only;
  const total = rows.children.length;
  const count = shown < total ? `${shown.toLocaleString("en")} of ${total.toLocaleString("en")}` : "";
  const label = document.getElementById("shown");
  if (label.textContent !== count) label.textContent = count;
  document.getElementById("no-match").hidden = shown > 0;
}

// The address holds the search, so that a link, a reload and the Back button all keep it.
function remember() {
  const url = new URL(location);
  for (const [name, value] of Object.entries({ q: box.value, only, page: "" })) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  history.replaceState(null, "", url);
}

export function clearSearch() {
  if (!box.value && !only) return;
  box.value = only = "";
  box.dispatchEvent(new Event("input"));
}

export function listenToSearch(reconnect) {
  let typing;
  box.addEventListener("input", () => {
    remember();
    filter();
    clearTimeout(typing);
    if (!searchedHere) typing = setTimeout(reconnect, TYPING_MS);
  });
  box.form.addEventListener("submit", (event) => event.preventDefault());
  document.addEventListener("click", (event) => {
    const tile = event.target.closest("[data-only]");
    if (!tile) return;
    only = only === tile.dataset.only ? "" : tile.dataset.only;
    remember();
    filter();
  });
  filter();
}

// The list of apps is whole in the page and is searched here. An app's objects are searched by the server.

const TYPING_MS = 120;

const box = document.getElementById("search");
const rows = document.getElementById("rows");
const searchedHere = rows.dataset.search === "here";
const texts = new WeakMap();
// Each is a row's data attribute, and a parameter of the address. `only` is the row's tone.
const chosen = Object.fromEntries(["only", "sync", "health"].map((name) => [name, new URLSearchParams(location.search).get(name) ?? ""]));
let everywhere = false;

function textsOf(row) {
  if (!texts.has(row)) {
    const within = (selector) => [...row.querySelectorAll(selector)].map((cell) => cell.textContent).join(" ");
    const own = `${row.dataset.tone} ${within(".who b, .who .own, .badge")}`.toLowerCase();
    texts.set(row, { own, all: `${own} ${row.querySelector(".commit .sha")?.title} ${row.textContent}`.toLowerCase() });
  }
  return texts.get(row);
}

function say(id, text) {
  const element = document.getElementById(id);
  if (element.textContent !== text) element.textContent = text;
}

// Names and states come first: commits and causes count where no name or state matches, or when asked for.
export function filter() {
  if (!searchedHere) return;
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  const isChosen = ({ dataset }) => Object.entries(chosen).every(([name, value]) => !value || dataset[name === "only" ? "tone" : name] === value);
  const candidates = [...rows.children].filter(isChosen);
  const matching = (part) => candidates.filter((row) => words.every((word) => textsOf(row)[part].includes(word)));
  const [named, all] = [matching("own"), matching("all")];
  const shown = new Set(named.length && !everywhere ? named : all);
  for (const row of rows.children) if (row.hidden === shown.has(row)) row.hidden = !shown.has(row);
  for (const button of document.querySelectorAll("[data-filter]")) button.ariaPressed = chosen[button.dataset.filter] === button.value;
  const [total, more] = [rows.children.length, all.length - shown.size];
  say("shown", shown.size < total ? `${shown.size.toLocaleString("en")} of ${total.toLocaleString("en")}` : "");
  say("more", `Show ${more.toLocaleString("en")} more that match in a commit or a cause`);
  document.getElementById("more").hidden = !more;
  document.getElementById("no-match").hidden = shown.size > 0;
}

// The app with that very name, else one whose name holds it.
export function bestMatch() {
  const name = box.value.trim().toLowerCase();
  const shown = [...rows.children].filter((row) => !row.hidden && row.dataset.app);
  return shown.find((row) => row.dataset.app === name) ?? shown.find((row) => row.dataset.app.includes(name));
}

// The address holds the search, so that a link, a reload and the Back button all keep it.
function remember() {
  const url = new URL(location);
  for (const [name, value] of Object.entries({ q: box.value, ...chosen, page: "" })) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  history.replaceState(null, "", url);
}

export function clearSearch() {
  if (!box.value && !Object.values(chosen).some(Boolean)) return;
  box.value = chosen.only = chosen.sync = chosen.health = "";
  box.dispatchEvent(new Event("input"));
}

export function listenToSearch(reconnect) {
  let typing;
  box.addEventListener("input", () => {
    everywhere = false;
    remember();
    filter();
    clearTimeout(typing);
    if (!searchedHere) typing = setTimeout(reconnect, TYPING_MS);
  });
  box.form.addEventListener("submit", (event) => event.preventDefault());
  document.addEventListener("click", (event) => {
    const button = event.target.closest("[data-filter], #more");
    if (!button) return;
    const name = button.dataset.filter;
    if (name) chosen[name] = chosen[name] === button.value ? "" : button.value;
    else everywhere = true;
    remember();
    filter();
  });
  filter();
}

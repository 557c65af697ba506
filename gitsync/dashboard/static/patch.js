// Puts the server's changed elements into the page, keeping the focus and what is folded or unfolded.

const rows = document.getElementById("rows");
const openByHand = new Map();

document.addEventListener("click", (event) => {
  const fold = event.target.closest("summary")?.parentElement;
  if (fold && !event.target.closest("button")) openByHand.set(fold.id, !fold.open);
});

export function patch({ put, drop = [], whole = false }) {
  const focused = document.activeElement;
  const { top, bottom } = focused.getBoundingClientRect();
  const wasInSight = focused.matches("[data-stop]") && bottom > 0 && top < innerHeight;
  const heirs = [focused, ...heirsOf(focused)];
  const gone = whole ? [...rows.children].map((row) => row.id).filter((id) => !(id in put)) : drop;
  for (const id of gone) document.getElementById(id)?.remove();

  // The server has escaped every text in here, and the page's policy runs no inline script.
  const incoming = document.createElement("template");
  incoming.innerHTML = Object.values(put).join("");
  for (const element of [...incoming.content.children]) place(element);

  if (document.activeElement !== focused) {
    heirs.map(({ id }) => document.getElementById(id)).find(Boolean)?.focus({ preventScroll: true });
  }
  // A row that has moved takes the screen with it, unless the reader has scrolled away.
  if (wasInSight) document.activeElement.scrollIntoView({ block: "nearest" });
}

function place(element) {
  for (const fold of element.querySelectorAll("details")) {
    // A branch stays open when it heals. The newest sync, open until now, makes way for the next.
    const wasOpenBranch = rows.querySelector(`#${fold.id}[open]`) !== null;
    fold.open = openByHand.get(fold.id) ?? (wasOpenBranch || fold.open);
  }
  const old = document.getElementById(element.id);
  if (old && old.dataset.rank === element.dataset.rank) return old.replaceWith(element);
  old?.remove();
  insertRow(element);
}

// Inserts before the first row that ranks after it, and touches no other row.
function insertRow(row) {
  let [low, high] = [0, rows.children.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (rows.children[middle].dataset.rank <= row.dataset.rank) low = middle + 1;
    else high = middle;
  }
  rows.insertBefore(row, rows.children[low] ?? null);
}

// Where the focus goes if its own element vanishes, as a pod does: the nearest stop that is left.
function heirsOf(focused) {
  const stops = [...document.querySelectorAll("[data-stop]")];
  const at = stops.indexOf(focused);
  return at < 0 ? [] : [...stops.slice(0, at).reverse(), ...stops.slice(at)];
}

// The keyboard. A stop is an element that j and k land on.

import { bestMatch, clearSearch } from "./search.js";

const box = document.getElementById("search");

function isShown(stop) {
  const above = stop.matches("summary") ? stop.parentElement.parentElement : stop;
  return !above.closest("[hidden], details:not([open])");
}

const stops = (within = document) => [...within.querySelectorAll("[data-stop]")].filter(isShown);
const firstRow = () => stops(document.getElementById("rows"))[0];

function move(step) {
  const all = stops();
  const at = all.indexOf(document.activeElement);
  (at < 0 ? all[0] : all[at + step])?.focus();
}

function unfold() {
  const line = document.activeElement;
  if (line.matches("details:not([open]) > summary")) line.click();
}

function foldOrClimb() {
  const line = document.activeElement;
  if (line.matches("details[open] > summary")) line.click();
  else line.closest("li")?.closest("details")?.querySelector("summary").focus();
}

function openFirstRow() {
  const stop = bestMatch()?.querySelector("[data-stop]") ?? firstRow();
  stop?.focus();
  if (stop?.matches("a")) stop.click();
}

const WHILE_TYPING = {
  ArrowDown: () => firstRow()?.focus(),
  Enter: openFirstRow,
  Escape: () => (clearSearch(), box.blur()),
};

const OTHERWISE = {
  "/": () => (box.focus(), box.select()),
  j: () => move(1),
  k: () => move(-1),
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  ArrowRight: unfold,
  ArrowLeft: foldOrClimb,
  Escape: clearSearch,
  i: () => document.querySelector(".acts .node:focus [data-object]")?.click(),
  t: () => document.getElementById("theme").click(),
  u: () => location.pathname !== "/" && document.getElementById("home").click(),
};

export function listenToKeys() {
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || document.querySelector("dialog[open]")) return;
    const action = (event.target === box ? WHILE_TYPING : OTHERWISE)[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  });
}

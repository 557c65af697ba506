// Turns every <time> into "5m ago", by the server's clock: a wall screen's own is often wrong.

const UNITS = [[86400, "d"], [3600, "h"], [60, "m"], [1, "s"]];
let ahead = 0;

export const now = () => Date.now() + ahead;

export function setClock(seconds) {
  ahead = seconds * 1000 - Date.now();
}

function age(seconds) {
  const length = Math.abs(seconds);
  if (length < 2) return "just now";
  const [size, unit] = UNITS.find(([size]) => length >= size);
  const text = Math.floor(length / size) + unit;
  return seconds > 0 ? `${text} ago` : `in ${text}`;
}

export function showAges() {
  for (const time of document.querySelectorAll("time[datetime]")) {
    const text = age((now() - Date.parse(time.dateTime)) / 1000);
    if (time.textContent !== text) time.textContent = text;
  }
}

document.addEventListener("mouseover", ({ target }) => {
  if (target.matches("time[datetime]")) target.title = new Date(target.dateTime).toLocaleString();
});

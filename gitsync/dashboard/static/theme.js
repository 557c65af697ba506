// Runs before the page is drawn, so that a chosen theme never flashes the other one first.
document.documentElement.dataset.theme = localStorage.getItem("gitsync-theme") ?? "";

document.addEventListener("click", (event) => {
  if (!event.target.closest("#theme")) return;
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = wanted === system ? "" : wanted;
  localStorage.setItem("gitsync-theme", root.dataset.theme);
});

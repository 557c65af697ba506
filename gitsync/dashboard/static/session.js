// `gitsync ui` prints an address that holds a key. Only a browser that has opened it may act and read logs.

const STORED = "gitsync-key";

// Before anything else reads the address, and so that the key is neither bookmarked nor passed on in a link.
const [, key, rest] = location.pathname.match(/^\/k\/([^/]+)(.*)/) ?? [];
if (key) {
  localStorage.setItem(STORED, key);
  history.replaceState(null, "", (rest.replace(/\/$/, "") || "/") + location.search);
}

export async function ask(what, body = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem(STORED)}`, "Content-Type": "application/json" };
  let response;
  try {
    response = await fetch(`/api/ui/${what}`, { method: "POST", headers, body: JSON.stringify(body) });
  } catch {
    throw new Error("gitsync does not answer. Check that `gitsync ui` still runs");
  }
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export async function signIn() {
  if (!("actions" in document.body.dataset && localStorage.getItem(STORED))) return;
  try {
    const { user } = await ask("session");
    document.body.classList.add("acts");
    document.getElementById("mode").textContent = user ? `acting as ${user}` : "acting with your kubeconfig";
  } catch {
    // The key is that of an earlier run, so the page stays read-only.
  }
}

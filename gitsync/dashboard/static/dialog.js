// Shows what an action will do before it is done, and an object in depth.

import { showAges } from "./ages.js";
import { ask } from "./session.js";

const byId = (id) => document.getElementById(id);
const dialog = byId("dialog");
let opener, action, turn = 0;

const sentence = (text) => text[0].toUpperCase() + text.slice(1);

function app() {
  const { app, stateNamespace } = byId("summary").dataset;
  return { app, stateNamespace };
}

function open(from, title) {
  [opener, action] = [from.id, null];
  turn += 1;
  byId("dialog-title").textContent = title;
  byId("dialog-body").replaceChildren();
  byId("dialog-error").textContent = "";
  byId("confirm").hidden = byId("suspension").hidden = true;
  dialog.querySelector("form").reset();
  dialog.showModal();
}

// The server has escaped every text in what it answers.
async function fill(place, what, asked) {
  const mine = turn;
  place.textContent = "Loading…";
  const answer = await ask(what, asked).catch((error) => ({ error }));
  if (mine !== turn) return {};
  if (answer.error) place.replaceChildren(Object.assign(document.createElement("p"), { className: "refusal", textContent: sentence(answer.error.message) }));
  else place.innerHTML = answer.html;
  showAges();
  return answer;
}

async function preview() {
  turn += 1;
  action.seconds = Number(byId("duration").value) || null;
  byId("confirm").disabled = true;
  const { shown } = await fill(byId("dialog-body"), "preview", { ...action, seconds: action.verb === "suspend" ? action.seconds : null });
  if (!shown) return;
  action.shown = shown;
  byId("confirm").disabled = false;
}

function offer(button) {
  const { verb, stage, revision } = button.dataset;
  open(button, `${button.textContent.trim()}: ${app().app}${stage ? `, stage ${stage}` : ""}`);
  action = { ...app(), verb, stage, revision };
  byId("confirm").textContent = button.textContent;
  byId("confirm").hidden = false;
  byId("suspension").hidden = verb !== "suspend";
  byId(verb === "suspend" ? "reason" : "close").focus();
  preview();
}

async function confirm(event) {
  event.preventDefault();
  if (!action || byId("confirm").disabled) return;
  byId("confirm").disabled = true;
  const isSuspension = action.verb === "suspend";
  try {
    const { done } = await ask("act", { ...action, seconds: isSuspension ? action.seconds : null, reason: byId("reason").value });
    dialog.close();
    byId("done").textContent = done.split("\n")[0].replace(/:$/, "");
  } catch (error) {
    byId("dialog-error").textContent = sentence(error.message);
    byId("close").focus();
    preview();
  }
}

function inspect(button) {
  const [group, kind, namespace, name] = JSON.parse(button.dataset.object);
  open(button, `${kind} ${namespace ? `${namespace}/` : ""}${name}`);
  const isPod = kind === "Pod" && !group;
  const parts = ["fromGit" in button.dataset && "wanted", "events", isPod && "logs"].filter(Boolean);
  for (const part of parts) {
    const place = byId("dialog-body").appendChild(document.createElement("section"));
    place.dataset.part = part;
    fill(place, part, { ...app(), group, kind, namespace, name });
  }
}

async function copy(button) {
  const command = button.previousElementSibling;
  getSelection().selectAllChildren(command);
  await navigator.clipboard?.writeText(command.textContent).then(() => (byId("done").textContent = "Copied"), () => {});
}

export function listenToButtons() {
  if (!dialog) return;
  document.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    const handle = button && ((button.dataset.verb && offer) || (button.dataset.object && inspect) || ("copy" in button.dataset && copy));
    if (!handle) return;
    event.preventDefault();
    byId("done").textContent = "";
    handle(button);
  });
  dialog.querySelector("form").addEventListener("submit", confirm);
  byId("duration").addEventListener("change", preview);
  byId("close").addEventListener("click", () => dialog.close());
  // An update may have replaced the button, or taken it away.
  dialog.addEventListener("close", () => {
    const button = byId(opener) ?? document.querySelector(".actions button");
    (button?.closest(".node") ?? button)?.focus();
  });
}

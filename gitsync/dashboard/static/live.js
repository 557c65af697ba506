// Follows the server's events, and says so plainly when it cannot.

import { now, setClock } from "./ages.js";
import { patch } from "./patch.js";

const SILENCE_MS = 15000; // three of the server's beats
const RETRY_MS = 1500;
const LOST = "The connection to gitsync is lost.";

const byId = (id) => document.getElementById(id);

function show(state, word) {
  const lamp = byId("connection");
  lamp.dataset.state = state;
  if (lamp.textContent !== word) lamp.textContent = word;
  byId("lost").hidden = state !== "bad";
  document.title = document.title.replace(/^(Not live · )?/, state === "bad" ? "Not live · " : "");
}

// Returns a function that starts the stream afresh, for the address as it then stands.
export function follow(updated) {
  let source, timer;
  let have = document.body.dataset.frame;
  let heardAt = now();

  function hangUp() {
    source?.close();
    clearTimeout(timer);
  }

  function lose(reason) {
    hangUp();
    byId("lost-reason").textContent = reason;
    byId("lost-since").dateTime = new Date(heardAt).toISOString();
    show("bad", "Not live");
    updated();
    timer = setTimeout(connect, RETRY_MS);
  }

  function expectBeat() {
    clearTimeout(timer);
    timer = setTimeout(lose, SILENCE_MS, LOST);
  }

  function hear(message) {
    if (message.refused) return lose(message.refused);
    if (message.version && message.version !== document.body.dataset.version) return location.reload();
    setClock(message.now);
    heardAt = now();
    expectBeat();
    if (message.put) {
      have = "";
      patch(message);
      updated();
    }
    show("good", "Live");
  }

  function connect() {
    hangUp();
    // Nobody looks at a hidden tab, and a browser has only six connections for a host.
    if (document.hidden) {
      document.title = `Not live since ${new Date(heardAt).toLocaleTimeString([], { timeStyle: "short" })} · gitsync`;
      have = "";
      return;
    }
    const query = new URLSearchParams(location.search);
    query.set("have", have);
    source = new EventSource(`/events${location.pathname.replace(/^\/(apps)?/, "").replace(/\/$/, "")}?${query}`);
    source.onmessage = (event) => hear(JSON.parse(event.data));
    source.onerror = () => lose(LOST);
    expectBeat();
  }

  document.addEventListener("visibilitychange", connect);
  connect();
  return connect;
}

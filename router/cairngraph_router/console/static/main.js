// Finds out who the visitor is, and then shows the view that the address names.
//
// A view is a function of its element and `{ id, signal }`. It keeps itself current until the signal
// aborts. If it returns a function, that is given the next id, and the view stays.

import { connection, get } from "./api.js";
import { cluster } from "./cluster.js";
import { fill, h } from "./dom.js";
import { edges, nodes } from "./entity.js";
import { frame, markCurrent } from "./frame.js";
import { inbox } from "./inbox.js";
import { journey } from "./journey.js";
import { journeys } from "./journeys.js";
import { empty, link, problem } from "./parts.js";
import { query } from "./query.js";
import { session } from "./session.js";
import { signInPage } from "./sign-in.js";
import { sentence, updateTimes } from "./words.js";

const VIEWS = new Map(Object.entries({ inbox, journeys, query, nodes, edges, cluster }));

const main = h("main", { tabindex: -1 });
let current = null;

function navigate() {
  const [, name = "inbox", id = ""] = place();
  document.title = `${id || sentence(name)} · CairnGraph`;
  if (current?.name === name && current.select) return current.select(id);
  current?.leaving.abort();
  current = { name, leaving: new AbortController() };
  markCurrent(name === "edges" ? "nodes" : name);
  const element = h("div.view");
  fill(main, element).focus();
  const view = name === "journeys" && id ? journey : (VIEWS.get(name) ?? nowhere);
  try {
    current.select = view(element, { id, signal: current.leaving.signal });
  } catch (error) {
    fill(element, problem(error));
  }
}

function place() {
  try {
    return location.hash.replace(/\/$/, "").split("/").map(decodeURIComponent);
  } catch {
    return ["#", "nowhere"];
  }
}

function nowhere(element) {
  fill(element, empty("nodes", "There is no such page", link("inbox", "", "Go to the inbox")));
}

function askForKey(failure) {
  removeEventListener("hashchange", navigate);
  current?.leaving.abort();
  const isFirstVisit = failure.type === "Unauthenticated" && !session.key;
  signInPage(isFirstVisit ? null : failure);
}

try {
  session.caller = await get("whoami");
} catch (failure) {
  askForKey(failure);
}
if (session.caller) {
  fill(document.body, frame(main));
  connection.addEventListener("refused", ({ detail }) => askForKey(detail), { once: true });
  addEventListener("hashchange", navigate);
  setInterval(updateTimes, 10_000);
  navigate();
}

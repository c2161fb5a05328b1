// What surrounds every view: the navigation, the state of the connection, and who is signed in.

import { connection } from "./api.js";
import { fill, h } from "./dom.js";
import { shortcuts } from "./keys.js";
import { address, button, icon } from "./parts.js";
import { session } from "./session.js";
import { brand, signInForm } from "./sign-in.js";
import { sentence } from "./words.js";

const SECTIONS = ["inbox", "journeys", "query", "nodes", "cluster"];
const KEYS = [
  ["1 – 5", "Inbox, Journeys, Query, Nodes, Cluster"],
  ["j / k", "The next or the previous task or journey"],
  ["r", "Write the reason for a decision"],
  ["Ctrl + Enter", "Run the query"],
  ["Esc", "Leave a field, or close a dialog"],
  ["?", "This list"],
];

const links = SECTIONS.map((name) => h("a", { href: address(name) }, icon(name), sentence(name)));

export function frame(main) {
  const numbered = Object.fromEntries(links.map((each, index) => [index + 1, () => each.click()]));
  shortcuts({ ...numbered, "?": showKeys });
  const { tenant, key_id: keyId } = session.caller;
  const who = [h("strong", tenant), h("span.muted", session.actor || keyId || "no key")];
  const account = button(who, () => showDialog("Key and tenant", signInForm()), "account");
  account.title = "Change the key or the tenant";
  const footer = h("footer", connectionState(), button("Shortcuts", showKeys, "plain"), account);
  const sidebar = h("aside.sidebar", brand(), h("nav", { "aria-label": "Views" }, links), footer);
  return [sidebar, main, h("div.toasts", { role: "status" })];
}

export function markCurrent(name) {
  links.forEach((each, index) => (each.ariaCurrent = SECTIONS[index] === name ? "page" : null));
}

function connectionState() {
  const state = h("span.connection.up", { role: "status" }, "Connected");
  for (const [name, text] of [
    ["up", "Connected"],
    ["down", "Connection lost"],
  ]) {
    connection.addEventListener(name, () => {
      if (!state.classList.contains(name)) fill(state, text).className = `connection ${name}`;
    });
  }
  return state;
}

function showKeys() {
  const rows = KEYS.map(([key, effect]) => [h("dt", h("kbd", key)), h("dd", effect)]);
  showDialog("Shortcuts", h("dl.properties.keys", rows));
}

function showDialog(title, content) {
  const close = button("Close", () => dialog.close(), "plain");
  const attributes = { "aria-label": title, onclose: () => dialog.remove() };
  const dialog = h(
    "dialog.card",
    attributes,
    h("header.row.spread", h("h2", title), close),
    content,
  );
  document.body.append(dialog);
  dialog.showModal();
}

// The pieces that all views are made of.

import { h, svg } from "./dom.js";
import { sentence, spaced } from "./words.js";

const ICONS = {
  inbox: "M3 13h5l1.5 3h5l1.5-3h5M3 13l3-8h12l3 8v6H3z",
  journeys: "M3 3h7v6H3zM14 15h7v6h-7zM6.5 9v5a4 4 0 0 0 4 4H14",
  query: "M4 6l6 6-6 6M13 18h7",
  nodes: "M12 3a9 9 0 1 0 0 18a9 9 0 1 0 0-18M12 7v5l3.5 2",
  cluster: "M3 4h18v6.5H3zM3 13.5h18V20H3zM7 7.2h.1M7 16.8h.1",
};
const TONES = new Map([
  ...["completed", "resolved", "created", "up", "advance"].map((word) => [word, "good"]),
  ...["pending", "draining", "waiting", "hold", "escalate"].map((word) => [word, "warning"]),
  ...["failed", "deleted", "purged", "down"].map((word) => [word, "bad"]),
  ...["running", "claimed", "updated"].map((word) => [word, "info"]),
]);
const TITLES = new Map([
  ["PermissionDenied", "This key may not do that"],
  ["Unauthenticated", "The key was not accepted"],
  ["FailedPrecondition", "The server refused"],
  ["InvalidArgument", "That is not valid"],
  ["ResourceExhausted", "That is too much"],
  ["Unreachable", "No connection"],
]);

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

/** Every link is made here, and so stays inside the console. */
export const address = (view, id) => (id ? `#/${view}/${encodeURIComponent(id)}` : `#/${view}`);

export const link = (view, id, text = id) => h("a", { href: address(view, id) }, text);

export const badge = (text, tone = TONES.get(text) ?? "") => h(`span.badge.${tone}`, text);

export const button = (text, onclick, kind = "") =>
  h(`button.${kind}`, { type: "button", onclick }, text);

export const card = (title, ...content) =>
  h("section.card", { "aria-label": title }, h("h2", title), content);

export const heading = (title, ...beside) => h("header.heading", h("h1", title), beside);

export const note = (...text) => h("p.muted", text);

export const empty = (iconName, title, ...advice) =>
  h("div.empty", icon(iconName), h("h2", title), note(advice));

export function problem({ type = "Error", message, query }) {
  const title =
    TITLES.get(query?.category ?? type) ?? (query?.category ?? type).replace(/\B(?=[A-Z])/g, " ");
  return h("div.notice.bad", { role: "alert" }, h("strong", title), h("p", sentence(message)));
}

/** Pairs of a name and what to show for it. Those with nothing to show are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, shown]) => shown != null && shown !== false);
  return h(
    "dl.facts",
    given.map(([name, shown]) => h("div", h("dt", name), h("dd", [shown]))),
  );
}

export function table(name, columns, rows) {
  const head = h(
    "tr",
    columns.map((column) => h("th", { scope: "col" }, column)),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      cells.map((cell) => h("td", [cell])),
    ),
  );
  return h("div.scrolls", h("table", { "aria-label": name }, h("thead", head), h("tbody", body)));
}

/** `options` are pairs of a value and its text, or bare values. */
export function choice(name, options, onchange = () => {}) {
  const pairs = options.map((each) =>
    Array.isArray(each) ? each : [each, sentence(spaced(each))],
  );
  const items = pairs.map(([value, text]) => h("option", { value }, text));
  return h("select", { "aria-label": name, onchange }, items);
}

/** A form that `submit` handles, since the page's policy lets none be sent. */
export function form(tag, submit, ...content) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return h(tag, { onsubmit }, content);
}

export function toast(...content) {
  const message = h("div.toast", content);
  document.querySelector(".toasts").replaceChildren(message);
  setTimeout(() => message.remove(), 8000);
}

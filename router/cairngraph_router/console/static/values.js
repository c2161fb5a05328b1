// Shows any value that the database holds. What is large is cut short, and opens on request.

import { h } from "./dom.js";
import { isMap, isNumber } from "./json.js";
import { badge, button, link, note } from "./parts.js";
import { counted, shortened } from "./words.js";

const TEXT_MAX_CHARACTERS = 600;
const ITEMS_MAX = 30;
const OPEN_MAX_DEPTH = 3;
const TEXT_TAGS = ["$date", "$time", "$datetime", "$duration", "$float"];

const isEntity = (value) => isMap(value) && isMap(value.properties) && isMap(value.agent_metadata);
const areText = (...values) => values.every((each) => typeof each === "string");

export const isNode = (value) =>
  isEntity(value) && Array.isArray(value.labels) && areText(value.node_id, ...value.labels);

export const isEdge = (value) =>
  isEntity(value) && areText(value.edge_id, value.edge_type, value.source_id, value.target_id);

export function shown(value, depth = 0) {
  if (value == null) return h("span.literal.muted", "null");
  if (typeof value === "string") return text(value);
  if (isNumber(value) || typeof value === "boolean") return h("span.literal", String(value));
  if (isNode(value)) return entity(link("nodes", value.node_id), value.labels, value, depth);
  if (isEdge(value)) {
    return entity(
      link("edges", value.edge_id, `${value.source_id} → ${value.target_id}`),
      [value.edge_type],
      value,
      depth,
    );
  }
  if (Array.isArray(value)) return list(value, depth);
  return tagged(value) ?? map(value, depth);
}

/** A map as a list of names and values, or `otherwise` if it is empty. */
export function properties(entries, otherwise) {
  return Object.keys(entries).length ? map(entries, 0) : otherwise && note(otherwise);
}

function text(value) {
  if (value === "") return h("span.literal.muted", '""');
  const short = shortened(value, TEXT_MAX_CHARACTERS);
  return h("span.text", short === value ? value : later("Show all", () => value, `${short} `));
}

function entity(name, kinds, { properties: entries }, depth) {
  const title = h(
    "div.row",
    name,
    kinds.map((kind) => badge(kind, "accent")),
  );
  return h("div.entity", title, Object.keys(entries).length > 0 && map(entries, depth + 1));
}

function tagged(value) {
  const [entry, another] = Object.entries(value);
  if (!entry || another) return null;
  const [tag, content] = entry;
  if (TEXT_TAGS.includes(tag) && areText(content)) return h("span.literal", content);
  if (tag === "$bytes" && areText(content)) return later("Bytes, in base64", () => text(content));
  if (tag !== "$vector" || !Array.isArray(content)) return null;
  return later(`Vector of ${content.length}`, () => list(content, 0));
}

function list(items, depth) {
  if (!items.length) return h("span.literal.muted", "[]");
  const isShort = (item) => !isMap(item) && !Array.isArray(item) && String(item).length < 30;
  const tag = items.every(isShort) ? "ul.items.inline" : "ul.items";
  return collection(tag, items, "item", depth, (item) => h("li", shown(item, depth + 1)));
}

function map(entries, depth) {
  const pairs = Object.entries(entries);
  if (!pairs.length) return h("span.literal.muted", "{}");
  const row = ([name, value]) => [h("dt", name), h("dd", shown(value, depth + 1))];
  return collection("dl.properties", pairs, "field", depth, row);
}

function collection(tag, items, noun, depth, draw) {
  const from = (start) => {
    const [end, rest] = [start + Math.max(ITEMS_MAX, start), items.length - start];
    const more = end < items.length && later(`${rest - (end - start)} more`, () => from(end));
    return h("div", h(tag, items.slice(start, end).map(draw)), more);
  };
  return depth < OPEN_MAX_DEPTH ? from(0) : later(counted(items.length, noun), () => from(0));
}

/** A button that gives way to what `draw` makes. */
function later(label, draw, preview) {
  const open = () => {
    place.replaceChildren(draw());
    place.focus({ preventScroll: true });
  };
  const place = h("span", { tabindex: -1 }, preview, button(label, open, "plain"));
  return place;
}

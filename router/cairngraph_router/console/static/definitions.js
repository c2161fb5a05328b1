// Journeys' definitions, and what follows from one.

import { get, path } from "./api.js";
import { spaced } from "./words.js";

const known = new Map(); // a version never changes

/** Returns the definition that a task or an instance belongs to. */
export async function definitionOf({ journey_type: type, version }) {
  const key = `${version}/${type}`;
  if (!known.has(key)) known.set(key, await get(path`journey-definitions/${type}`, { version }));
  return known.get(key);
}

export const targetOf = (transition) => transition?.to ?? transition;

/** Returns every way out of a stage, as `{ from, to, kind, label, detail }`. */
export function waysFrom(stage) {
  const ways = new Map();
  const add = (transition, kind, label = "") => {
    const to = targetOf(transition);
    const way = ways.get(`${kind}/${to}`) ?? { from: stage.name, to, kind, label: "", detail: "" };
    way.label = [way.label, label].filter(Boolean).join(", ");
    way.detail ||= transition.guard ?? "";
    ways.set(`${kind}/${to}`, way);
  };
  if (stage.parliament) {
    const {
      approved = "approved",
      gate = "human_review",
      rejected = "rejected",
    } = stage.parliament;
    add(approved, "plain", "low risk");
    add(gate, "plain", "dissent");
    add(rejected, "plain", "high risk");
  }
  for (const each of stage.allowed_transitions ?? []) {
    add(each, "plain", each.guard && `if ${each.reason ?? each.guard}`);
  }
  for (const branch of stage.fork?.branches ?? []) add(branch, "plain");
  for (const [field, edge] of Object.entries(stage)) {
    if (field.startsWith("on_")) add(edge, "failure", spaced(field.slice(3)));
  }
  return [...ways.values()];
}

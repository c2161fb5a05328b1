// A node or an edge: what it is now, each change to it, and the agents that made them.

import { get, pages, path, post } from "./api.js";
import { fill, h, region } from "./dom.js";
import { keepLoading } from "./live.js";
import {
  address,
  badge,
  button,
  card,
  empty,
  facts,
  form,
  heading,
  link,
  note,
  table,
} from "./parts.js";
import { may } from "./session.js";
import { properties, shown } from "./values.js";
import { ago, at, sentence } from "./words.js";

const EDGES_MAX = 25;
const EDGES = `MATCH (n)-[r]-() WHERE elementId(n) = $id RETURN r LIMIT ${EDGES_MAX + 1}`;
const TONES = { created: "good", updated: "accent", deleted: "bad", purged: "bad" };

export const nodes = (element, place) => entity(element, "node", place);
export const edges = (element, place) => entity(element, "edge", place);

function entity(element, kind, { id, signal }) {
  const input = h("input", {
    type: "search",
    required: true,
    placeholder: "Node id",
    "aria-label": "Node id",
  });
  const lookUp = form(
    "form.tools",
    () => (location.hash = address("nodes", input.value)),
    input,
    h("button", "Look up"),
  );
  const [errors, body] = [h("div"), h("div")];
  fill(element, heading(id || "Nodes", Boolean(id) && badge(kind), lookUp), errors, body);
  if (!id) {
    fill(
      body,
      empty(
        "nodes",
        "Look up a node",
        "Give its id to see every change to it, and who made each. A deleted node keeps its history.",
      ),
    );
    return input.focus();
  }

  const route = path`${kind}s/${id}`;
  const [state, around, ledger, changes] = [h("div"), h("div"), h("div"), h("div")];
  const more = () => {
    pageCount += 1;
    reload();
  };
  const [drawState, drawAround] = [
    region(state, (now) => stateCard(kind, now)),
    region(around, (found) => edgesCard(id, found)),
  ];
  const [drawLedger, drawChanges] = [
    region(ledger, (page) => ledgerCard(page, more)),
    region(changes, (page) => historyCard(page, more)),
  ];
  let pageCount = 1;

  async function load() {
    const [now, history, agents, incident] = await Promise.all(
      [
        get(route),
        may("history:read") && pages(`${route}/history`, {}, pageCount),
        may("history:read") && pages(`${route}/ledger`, {}, pageCount, "agents"),
        kind === "node" &&
          may("query:read") &&
          may("edge:read") &&
          post("query", { query: EDGES, params: { id }, read_only: true }),
      ].map(unlessMissing),
    );
    if (!now && !history?.items?.length) {
      return fill(
        body,
        empty(
          "nodes",
          `There is no such ${kind}`,
          "Check the id and the tenant. A key sees only what it may read.",
        ),
      );
    }
    drawState(now);
    drawAround(incident?.rows?.map(({ r }) => r) ?? []);
    drawLedger(agents);
    drawChanges(history);
    if (!body.contains(state))
      fill(body, h("div.halves", h("div.stack", state, ledger, around), changes));
  }

  const reload = keepLoading(load, { signal, errors, seconds: 3 });
}

async function unlessMissing(answer) {
  try {
    return await answer;
  } catch (error) {
    if (error.type !== "NotFound") throw error;
    return null;
  }
}

function stateCard(kind, now) {
  if (!now) return card(sentence(kind), note("It has been deleted."));
  const about = facts([
    [
      now.labels ? "Labels" : "Type",
      h(
        "div.row",
        (now.labels ?? [now.edge_type]).map((name) => badge(name, "accent")),
      ),
    ],
    ["From", now.source_id && link("nodes", now.source_id)],
    ["To", now.target_id && link("nodes", now.target_id)],
    ["Version", now.version],
    ["Changed", ago(now.timestamp)],
  ]);
  return card(sentence(kind), about, properties(now.properties, "It has no properties."));
}

function edgesCard(id, found) {
  const row = ({ edge_id: edgeId, edge_type: type, source_id: source, target_id: target }) => [
    link("edges", edgeId, type),
    source === id ? "to" : "from",
    link("nodes", source === id ? target : source),
  ];
  const rest =
    found.length > EDGES_MAX && note(`These are ${EDGES_MAX} of them. A query finds the rest.`);
  return (
    found.length > 0 &&
    card(
      "Edges",
      table("Edges", ["Type", "Direction", "Node"], found.slice(0, EDGES_MAX).map(row)),
      rest,
    )
  );
}

function ledgerCard(page, more) {
  if (!page) return null;
  const row = (agent) => [
    [
      agent.agent_name ?? agent.agent_id,
      h("small.id", [agent.agent_type, ...agent.key_ids].filter(Boolean).join(" · ")),
    ],
    agent.contribution_count,
    ago(agent.first_contribution),
    ago(agent.last_contribution),
  ];
  if (!page.items.length) return card("Ledger", note("No change to it has named an agent."));
  return card(
    "Ledger",
    table("Agents", ["Agent", "Changes", "First", "Last"], page.items.map(row)),
    page.hasMore && button("Load more", more),
  );
}

function historyCard(page, more) {
  if (page === false)
    return card("History", note("To see the history and the ledger, a key needs history:read."));
  return card(
    "History",
    page?.history_from && note("What is older than ", at(page.history_from), " is no longer kept."),
    page?.hasMore && button("Load later changes", more),
    h("ol.timeline", { reversed: true }, page?.items.map(revision).reverse()),
  );
}

function revision(change) {
  const labels = change.changed_labels ? [["(labels)", change.changed_labels]] : [];
  const difference = ([name, { old: before, new: after }]) => [
    h("dt", name),
    h(
      "dd.difference",
      before != null && before.length !== 0 && h("del", shown(before, 1)),
      after != null && after.length !== 0 && h("ins", shown(after, 1)),
    ),
  ];
  const { agent_id: agent, ...metadata } = change.agent_metadata;
  const by = [
    change.version && `version ${change.version}`,
    change.agent_id,
    change.key_id && `key ${change.key_id}`,
  ];
  return h(
    `li.${TONES[change.change_type] ?? ""}`,
    h("div.top", h("strong", sentence(change.change_type ?? "changed")), at(change.timestamp)),
    h("small.muted", by.filter(Boolean).join(" · ")),
    h("dl.properties", [...labels, ...Object.entries(change.changed_fields)].map(difference)),
    Object.keys(metadata).length > 0 &&
      h("details", h("summary", "What the agent said"), properties(metadata)),
  );
}

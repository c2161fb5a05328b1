// The cluster's health: which nodes are up, and which hold and lead each shard.

import { get } from "./api.js";
import { fill, h, region } from "./dom.js";
import { keepLoading } from "./live.js";
import { badge, card, empty, heading, table } from "./parts.js";
import { may } from "./session.js";
import { counted } from "./words.js";

export function cluster(element, { signal }) {
  const [errors, body] = [h("div"), h("div.stack")];
  fill(element, heading("Cluster"), errors, body);
  if (!may("cluster:manage")) {
    fill(
      body,
      empty("cluster", "This is for operators", "To see the cluster, a key needs cluster:manage."),
    );
    return;
  }
  const draw = region(body, health);

  async function load() {
    try {
      draw(await get("cluster/status", { timeout_seconds: 5 }));
    } catch (error) {
      draw(null); // what was healthy a while ago must not look so now
      throw error;
    }
  }

  keepLoading(load, { signal, errors, seconds: 2 });
}

function health(status) {
  if (!status) return null;
  const { nodes, shards, meta } = status;
  const up = new Set(nodes.filter((node) => node.up).map((node) => node.id));
  const replicas = [meta, ...shards].flatMap((group) => group.replicas);
  const led = shards.filter((shard) => up.has(shard.leader));
  const figure = (name, count, total) =>
    h("div.card.figure", h("h2", name), h("p", h("strong", count), ` of ${total}`));

  const nodeRow = (node) => [
    `Node ${node.id}`,
    h("div.row", badge(node.up ? "up" : "down"), node.draining && badge("draining")),
    h("span.literal", node.address),
    shards.filter((shard) => shard.replicas.includes(node.id)).length,
    led.filter((shard) => shard.leader === node.id).length,
  ];
  const role = (group, { id }) => {
    if (!group.replicas.includes(id)) return null;
    if (!up.has(id)) return badge("down");
    return group.leader === id ? badge("leader", "accent") : badge("follower");
  };
  const groupRow = (name, group) => [name, ...nodes.map((node) => role(group, node)), group.term];
  const groups = [
    groupRow("Meta", meta),
    ...shards.map((shard) => groupRow(`Shard ${shard.id}`, shard)),
  ];
  return [
    verdict(status, up),
    h(
      "div.columns.figures",
      figure("Nodes up", up.size, nodes.length),
      figure("Shards with a leader", led.length, shards.length),
      figure("Replicas up", replicas.filter((id) => up.has(id)).length, replicas.length),
    ),
    card(
      "Nodes",
      table("Nodes", ["Node", "State", "Address", "Shards held", "Shards led"], nodes.map(nodeRow)),
    ),
    card(
      "Raft groups",
      table("Raft groups", ["Group", ...nodes.map(({ id }) => `Node ${id}`), "Term"], groups),
    ),
  ];
}

function verdict({ nodes, shards, meta, settled }, up) {
  const say = (tone, title, text) =>
    h(`div.notice.${tone}`, { role: "status" }, h("strong", title), h("p", text));
  const leaderless = [meta, ...shards].filter((group) => !up.has(group.leader)).length;
  if (leaderless)
    return say(
      "bad",
      "Partly unavailable",
      `${counted(leaderless, "group")} without a leader. Calls that need one wait for an election.`,
    );
  if (up.size < nodes.length)
    return say(
      "warning",
      "Degraded",
      `${counted(nodes.length - up.size, "node")} down. Every group still has a leader.`,
    );
  if (!settled) return say("warning", "Settling", "Replicas are moving or catching up.");
  return say(
    "good",
    "Healthy",
    "Every group has a leader, and all replicas run where they should.",
  );
}

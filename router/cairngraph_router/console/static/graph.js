// Draws the nodes and edges in a query's rows. Each is a link to its page.

import { h, svg } from "./dom.js";
import { scatter } from "./forces.js";
import { isMap } from "./json.js";
import { address, button } from "./parts.js";
import { isEdge, isNode } from "./values.js";
import { counted, shortened } from "./words.js";

const [NODES_MAX, EDGES_MAX, NAMED_EDGES_MAX] = [200, 600, 60];
const [RADIUS, MARGIN, COLOURS] = [15, 70, 8];

/** Finds them at any depth. An edge's end that was not returned is a node with only an id. */
export function entitiesIn(rows) {
  const [nodes, edges] = [new Map(), new Map()];
  const search = (value) => {
    if (isNode(value)) nodes.set(value.node_id, value);
    else if (isEdge(value)) {
      edges.set(value.edge_id, value);
      for (const id of [value.source_id, value.target_id]) {
        if (!nodes.has(id)) nodes.set(id, { node_id: id, labels: [], properties: {} });
      }
    } else if (Array.isArray(value) || isMap(value)) Object.values(value).forEach(search);
  };
  search(rows);
  return { nodes: [...nodes.values()], edges: [...edges.values()] };
}

export function graph({ nodes, edges }) {
  const byId = new Map(
    nodes.slice(0, NODES_MAX).map((node) => [node.node_id, { node, x: 0, y: 0, dx: 0, dy: 0 }]),
  );
  const points = [...byId.values()];
  const drawn = edges
    .filter((edge) => byId.has(edge.source_id) && byId.has(edge.target_id))
    .slice(0, EDGES_MAX);
  const endsOf = (edge) => [byId.get(edge.source_id), byId.get(edge.target_id)];
  const bundles = [
    ...Map.groupBy(drawn, (edge) =>
      JSON.stringify([edge.source_id, edge.target_id].sort()),
    ).values(),
  ];
  scatter(
    points,
    bundles.map(([edge]) => endsOf(edge)),
  );

  const labels = [...new Set(points.map(({ node }) => node.labels[0]).filter(Boolean))].sort();
  const colourOf = (label) => (label ? `colour-${labels.indexOf(label) % COLOURS}` : "");
  const span = (values, least) => {
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const size = Math.max(least, high - low + 2 * MARGIN);
    return [(low + high - size) / 2, size];
  };
  const [[left, width], [top, height]] = [
    span(
      points.map(({ x }) => x),
      800,
    ),
    span(
      points.map(({ y }) => y),
      440,
    ),
  ];
  const picture = svg(
    "svg.graph",
    { viewBox: `${left} ${top} ${width} ${height}`, role: "group", "aria-label": "Graph" },
    bundles.map((bundle) =>
      bundle.map((edge, index) =>
        arrow(edge, endsOf(edge), index, bundle.length, drawn.length <= NAMED_EDGES_MAX),
      ),
    ),
    points.map((point) => circle(point, colourOf(point.node.labels[0]))),
  );

  const of = (count, total, noun) => (count < total ? `${count} of ` : "") + counted(total, noun);
  const key = labels.map((label) => h(`span.swatch.${colourOf(label)}`, label));
  const counts = h(
    "span.muted",
    `${of(points.length, nodes.length, "node")}, ${of(drawn.length, edges.length, "edge")}`,
  );
  const canvas = h("div.canvas", { tabindex: 0 }, picture);
  return [h("div.row.legend", key, h("div.tools", counts, zoomButtons(canvas, picture))), canvas];
}

function zoomButtons(canvas, picture) {
  let scale = 1;
  const zoom = (factor) => {
    const [before, { scrollLeft, scrollTop, clientWidth, clientHeight }] = [scale, canvas];
    scale = Math.max(1, Math.min(8, scale * factor));
    picture.style.width = picture.style.height = `${scale * 100}%`;
    const centred = (offset, size) => ((offset + size / 2) * scale) / before - size / 2;
    canvas.scrollTo(centred(scrollLeft, clientWidth), centred(scrollTop, clientHeight));
  };
  return [button("Zoom in", () => zoom(1.5)), button("Zoom out", () => zoom(1 / 1.5))];
}

function circle({ node, x, y }, colour) {
  const name = [node.properties.name, node.properties.title, node.node_id].find(
    (each) => typeof each === "string",
  );
  return svg(
    `a.node.${colour}`,
    { href: address("nodes", node.node_id), transform: `translate(${x} ${y})` },
    svg("title", [node.node_id, ...node.labels].join(" :")),
    svg("circle", { r: RADIUS }),
    svg("text", { y: RADIUS + 15 }, shortened(name, 20)),
  );
}

/** The edges between two nodes bow apart, and a loop stands above its node. */
function arrow(edge, [a, b], index, count, isNamed) {
  const bow =
    ((index - (count - 1) / 2) * 44 * (edge.source_id < edge.target_id ? 1 : -1)) /
    (Math.hypot(b.x - a.x, b.y - a.y) || 1);
  const middle = { x: (a.x + b.x) / 2 - (b.y - a.y) * bow, y: (a.y + b.y) / 2 + (b.x - a.x) * bow };
  const reach = 60 + 22 * index;
  const [first, second] =
    a === b
      ? [-1, 1].map((side) => ({ x: a.x + (side * reach) / 1.5, y: a.y - reach }))
      : [middle, middle];
  const angle = Math.atan2(b.y - second.y, b.x - second.x);
  const end = { x: b.x - (RADIUS + 9) * Math.cos(angle), y: b.y - (RADIUS + 9) * Math.sin(angle) };
  const halfway = (axis) => (a[axis] + 3 * first[axis] + 3 * second[axis] + b[axis]) / 8;
  return svg(
    "a.way",
    { href: address("edges", edge.edge_id), tabindex: -1 },
    svg("title", edge.edge_type),
    svg("path.line", {
      d: `M${a.x} ${a.y}C${first.x} ${first.y} ${second.x} ${second.y} ${end.x} ${end.y}`,
    }),
    svg("path.head", {
      d: "M0 -4v8l8 -4z",
      transform: `translate(${end.x} ${end.y}) rotate(${(angle * 180) / Math.PI})`,
    }),
    isNamed &&
      svg("text.label", { x: halfway("x"), y: halfway("y") + 3 }, shortened(edge.edge_type, 20)),
  );
}

// Draws a journey's stages, with those that it is in and the way that it came.

import { waysFrom } from "./definitions.js";
import { svg } from "./dom.js";
import { arrange } from "./layers.js";
import { duration, shortened } from "./words.js";

const [BOX_HEIGHT, LAYER_HEIGHT, MARGIN] = [46, 52, 10];
const ORDINARY_TRIGGERS = ["advance", "fork", "join"];

/** `moves` are those that it has made, as `{ from, to, trigger, enters }`. */
export function diagram(stages, current, moves, status) {
  const boxes = new Map(stages.map((stage) => [stage.name, boxFor(stage)]));
  const edges = stages
    .flatMap(waysFrom)
    .filter(({ from, to }) => from !== to)
    .map((way) => {
      const text = shortened(way.label, 26);
      return {
        ...way,
        text,
        source: boxes.get(way.from),
        target: boxes.get(way.to),
        labelWidth: text.length * 6,
      };
    });
  const { left, right, layerCount } = arrange([...boxes.values()], edges);

  const visited = new Set([
    stages[0].name,
    ...moves.filter((move) => move.enters).map((move) => move.to),
  ]);
  const stateOf = (name) =>
    current.includes(name) ? `current.${status}` : visited.has(name) ? "visited" : "";
  const isTaken = ({ from, to, kind }) =>
    moves.some(
      (move) =>
        move.from === from &&
        move.to === to &&
        ORDINARY_TRIGGERS.includes(move.trigger) === (kind === "plain"),
    );
  const [width, height] = [
    right - left + 2 * MARGIN,
    (layerCount - 1) * LAYER_HEIGHT + BOX_HEIGHT + 2 * MARGIN,
  ];
  const viewBox = `${left - MARGIN} ${-BOX_HEIGHT / 2 - MARGIN} ${width} ${height}`;
  const picture = svg(
    "svg.diagram",
    { viewBox, width, role: "group", "aria-label": `The stages. It is in ${current.join(", ")}.` },
    edges.filter((edge) => !isTaken(edge)).map((edge) => arrow(edge, "")),
    edges.filter(isTaken).map((edge) => arrow(edge, "taken")),
    edges.filter((edge) => edge.text).map(label),
    [...boxes.values()].map((box) => stageBox(box, stateOf(box.stage.name))),
  );
  picture.style.minWidth = `${width * 0.7}px`; // any smaller and it could not be read, so it scrolls
  return picture;
}

function boxFor(stage) {
  const repeats = waysFrom(stage).some(({ to }) => to === stage.name);
  const notes = [
    kindOf(stage),
    stage.sla?.seconds && duration(+stage.sla.seconds),
    repeats && "may repeat",
  ];
  const [name, note] = [shortened(stage.name, 28), notes.filter(Boolean).join(" · ")];
  return {
    stage,
    name,
    note,
    width: Math.max(104, name.length * 7.6 + 30, note.length * 5.8 + 30),
  };
}

function kindOf({ requires_hitl: isGate, parliament, fork, step, allowed_transitions: ways }) {
  if (isGate) return "human gate";
  if (parliament)
    return `${parliament.quorum ?? parliament.assessors.length} of ${parliament.assessors.length} votes`;
  if (fork) return `${fork.quorum ?? fork.branches.length} of ${fork.branches.length} branches`;
  if (step) return "step";
  return ways?.length ? "" : "end";
}

function stageBox({ stage, name, note, width, x, layer }, state) {
  const corner = kindOf(stage) === "end" ? BOX_HEIGHT / 2 : 9;
  return svg(
    `g.stage.${state}`,
    {
      transform: `translate(${x} ${layer * LAYER_HEIGHT})`,
      "aria-current": state.startsWith("current") && "step",
    },
    svg("title", [stage.name, stage.description].filter(Boolean).join(": ")),
    svg("rect", { x: -width / 2, y: -BOX_HEIGHT / 2, width, height: BOX_HEIGHT, rx: corner }),
    svg("text.name", { y: note ? -2 : 4 }, name),
    svg("text.note", { y: 13 }, note),
  );
}

function arrow({ points, kind }, state) {
  const down = Math.sign(points[1].layer - points[0].layer);
  const rim = (down * BOX_HEIGHT) / 2;
  // It runs straight past a layer of boxes, so that it cuts no corner.
  const spots = points
    .slice(1, -1)
    .flatMap(({ x, layer }) =>
      (layer % 2 ? [0] : [-rim, rim]).map((offset) => [x, layer * LAYER_HEIGHT + offset]),
    );
  // It meets a box on the side that it comes from, so that several arrows stay apart.
  const meet = (box, toward, offset) => {
    const reach = box.width / 2 - 24;
    return [
      box.x + Math.max(-reach, Math.min(reach, (toward.x - box.x) * 0.7)),
      box.layer * LAYER_HEIGHT + offset,
    ];
  };
  const [x, y] = meet(points.at(-1), points.at(-2), -rim - down * 7);
  const way = [meet(points[0], points[1], rim), ...spots, [x, y]];
  return svg(
    `g.way.${kind}.${state}`,
    svg("path.line", { d: curveThrough(way) }),
    svg("path.head", { d: `M${x - 4} ${y}h8l-4 ${down * 7}z` }),
  );
}

/** A smooth curve that is upright at both ends, and never swings past a spot. */
function curveThrough(spots) {
  const slopes = spots
    .slice(1)
    .map(([x, y], index) => (x - spots[index][0]) / (y - spots[index][1]));
  const slopeAt = (index) => {
    const [before = 0, after = 0] = [slopes[index - 1], slopes[index]];
    return before * after > 0 ? (2 * before * after) / (before + after) : 0;
  };
  const pieces = spots.slice(1).map(([x2, y2], index) => {
    const [x1, y1] = spots[index];
    const pull = (y2 - y1) * 0.45;
    return `C${x1 + slopeAt(index) * pull} ${y1 + pull} ${x2 - slopeAt(index + 1) * pull} ${y2 - pull} ${x2} ${y2}`;
  });
  return `M${spots[0].join(" ")}${pieces.join("")}`;
}

function label({ labelPoint: { x, layer }, text, label: whole, detail }) {
  return svg(
    "text.label",
    { x, y: layer * LAYER_HEIGHT + 2 },
    text,
    svg("title", [whole, detail].join("\n").trim()),
  );
}

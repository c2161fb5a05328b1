// Lays out a directed graph from top to bottom, in layers (Sugiyama's method).
//
// Boxes are in the even layers and labels in the odd. An edge has a point in each layer that it
// crosses, so it never runs through a box. Long edges to one box share their points.

const GAP = 18;
const SWEEPS = 12;

/**
 * Gives each box an `x` and a `layer`, and each edge its `points` and `labelPoint`. A box has a
 * `width`, and an edge has the boxes `source` and `target`, which differ, and a `labelWidth`.
 */
export function arrange(boxes, edges) {
  const { order, backward } = walk(boxes, edges);
  const ends = (edge) =>
    backward.has(edge) ? [edge.target, edge.source] : [edge.source, edge.target];
  const downFrom = Map.groupBy(edges, (edge) => ends(edge)[0]);
  const layers = [];
  const place = (point, layer) => {
    (layers[layer] ??= []).push(point);
    return Object.assign(point, { layer, above: [], below: [] });
  };

  for (const box of order) box.layer = 0;
  for (const box of order) {
    place(box, box.layer);
    for (const [, lower] of (downFrom.get(box) ?? []).map(ends))
      lower.layer = Math.max(lower.layer, box.layer + 2);
  }
  const shared = new Map();
  for (const edge of edges) {
    const [upper, lower] = ends(edge);
    const isBack = backward.has(edge);
    const labelLayer = isBack ? lower.layer - 1 : upper.layer + 1; // beside its source
    const points = [upper];
    for (let layer = upper.layer + 1; layer < lower.layer; layer++) {
      const key = `${order.indexOf(edge.target)}/${edge.kind}/${isBack}/${layer}`;
      if (layer !== labelLayer && !shared.has(key)) shared.set(key, place({ width: 0 }, layer));
      points.push(
        layer === labelLayer
          ? (edge.labelPoint = place({ width: edge.labelWidth }, layer))
          : shared.get(key),
      );
    }
    points.push(lower);
    points.slice(1).forEach((point, index) => {
      point.above.push(points[index]);
      points[index].below.push(point);
    });
    edge.points = isBack ? points.reverse() : points;
  }
  settle(layers);
  const all = layers.flat();
  return {
    left: all.reduce((least, point) => Math.min(least, point.x - point.width / 2), Infinity),
    right: all.reduce((most, point) => Math.max(most, point.x + point.width / 2), -Infinity),
    layerCount: layers.length,
  };
}

/** Returns the edges that close a cycle, and the boxes in an order that all other edges follow. */
function walk(boxes, edges) {
  const leaving = Map.groupBy(edges, (edge) => edge.source);
  const [order, backward, open, seen] = [[], new Set(), new Set(), new Set()];
  const visit = (box) => {
    if (seen.has(box)) return;
    seen.add(box);
    open.add(box);
    for (const edge of leaving.get(box) ?? []) {
      if (open.has(edge.target)) backward.add(edge);
      else visit(edge.target);
    }
    open.delete(box);
    order.unshift(box);
  };
  boxes.forEach(visit);
  return { order, backward };
}

/** Sweeps down and up, moving each point towards its neighbours in the layer before. */
function settle(layers) {
  for (const layer of layers)
    spread(
      layer,
      layer.map(() => 0),
    );
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    const isDown = sweep % 2 === 0;
    for (const layer of isDown ? layers : layers.toReversed()) {
      const wish = (point) => {
        const near =
          sweep > SWEEPS / 2
            ? [...point.above, ...point.below]
            : isDown
              ? point.above
              : point.below;
        return near.length ? near.reduce((sum, { x }) => sum + x, 0) / near.length : point.x;
      };
      const wishes = new Map(layer.map((point) => [point, wish(point)]));
      if (sweep <= SWEEPS / 2) layer.sort((a, b) => wishes.get(a) - wishes.get(b));
      spread(
        layer,
        layer.map((point) => wishes.get(point)),
      );
    }
  }
}

/** Puts points as near their wishes as their order and widths allow, by pooling those that collide. */
function spread(layer, wishes) {
  const [pools, offsets] = [[], []];
  layer.forEach((point, index) => {
    offsets[index] = index && offsets[index - 1] + (layer[index - 1].width + point.width) / 2 + GAP;
    const pool = { sum: wishes[index] - offsets[index], count: 1 };
    while (pools.length && pools.at(-1).sum / pools.at(-1).count > pool.sum / pool.count) {
      const { sum, count } = pools.pop();
      [pool.sum, pool.count] = [pool.sum + sum, pool.count + count];
    }
    pools.push(pool);
  });
  const shifts = pools.flatMap(({ sum, count }) => Array(count).fill(sum / count));
  layer.forEach((point, index) => (point.x = shifts[index] + offsets[index]));
}

// Lays out a graph by forces: nodes repel, edges pull, and everything drifts to the middle.

const ROUNDS = 250;
const SPACING = 95;
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));

/** Gives each point an `x` and a `y`. `links` are pairs of points. The same graph looks the same. */
export function scatter(points, links) {
  points.forEach((point, index) => {
    const radius = SPACING * Math.sqrt(index + 0.5);
    [point.x, point.y] = [
      radius * Math.cos(index * GOLDEN_ANGLE),
      radius * Math.sin(index * GOLDEN_ANGLE),
    ];
  });
  for (let round = ROUNDS; round > 0; round--) {
    for (const point of points) {
      point.dx = -point.x * 0.15; // less than for y, since a screen is wide
      point.dy = -point.y * 0.7;
    }
    for (let i = 0; i < points.length; i++) {
      for (let j = 0; j < i; j++) push(points[i], points[j], repulsion);
    }
    for (const [a, b] of links) push(a, b, attraction);
    const stride = (SPACING * round) / ROUNDS / 2;
    for (const point of points) {
      const share = Math.min(1, stride / Math.hypot(point.dx, point.dy));
      point.x += point.dx * share;
      point.y += point.dy * share;
    }
  }
  const room = 1 + 2 / Math.sqrt(points.length); // a small graph has space for longer edges
  for (const point of points) point.x *= room; // more height would only shrink the names
}

const repulsion = (squared) => (SPACING * SPACING) / squared;
const attraction = (squared) => -Math.sqrt(squared) / SPACING;

function push(a, b, strength) {
  const x = a.x - b.x;
  const y = a.y - b.y;
  const factor = strength(x * x + y * y + 0.01);
  a.dx += x * factor;
  a.dy += y * factor;
  b.dx -= x * factor;
  b.dy -= y * factor;
}

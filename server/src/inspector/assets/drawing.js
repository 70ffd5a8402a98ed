// Turns a layout into SVG, and marks a run's path on it.

/** @import { Drawing, Line, Path, Place, Point } from "./types.js" */

import { fill, svg } from "./dom.js";
import { number } from "./format.js";

const TERMINALS = ["__start__", "__end__"];

/**
 * @param {Drawing} drawing
 * @returns {{element: SVGElement, mark(path: Path | undefined, tone: string): void}}
 */
export function draw(drawing) {
  const edges = drawing.edges.map((line) => ({ line, element: edge(line, drawing) }));
  const nodes = drawing.nodes.map(node);
  const parts = [...edges, ...nodes].map((part) => part.element);
  return {
    element: svg("g", {}, parts),
    mark(path, tone) {
      for (const { line, element } of edges) {
        const isTaken = path?.edges.some(
          (it) => it.from === line.from && it.to === line.to && it.stroke === line.stroke && it.note === line.note,
        );
        element.classList.toggle("taken", isTaken ?? false);
      }
      for (const part of nodes) part.mark(path, tone);
    },
  };
}

/** @param {Place} place */
function node({ name, label, x, y, width, height, gates, deferred, subgraph }) {
  const isTerminal = TERMINALS.includes(name);
  const inner = subgraph && draw(subgraph);
  if (subgraph)
    inner?.element.setAttribute("transform", `translate(${(width - subgraph.width) / 2} ${height - subgraph.height})`);
  const notes = [...gates.map((side) => `gate ${side}`), ...(deferred ? ["deferred"] : [])];
  const count = svg("g", { class: "count", transform: `translate(${width - 4} 0)` });
  const element = svg(
    "g",
    {
      class: `node ${isTerminal ? "terminal" : subgraph ? "subgraph" : "task"}${deferred ? " deferred" : ""}`,
      transform: `translate(${x} ${y})`,
      "data-node": name,
    },
    svg("title", {}, [isTerminal ? label : name, ...notes].join(", ")),
    svg("rect", { width, height, rx: isTerminal ? height / 2 : 8 }),
    svg("text", { class: "name", x: width / 2, y: subgraph ? 17 : height / 2 }, label),
    gates.map((side) => gate(side === "before" ? 0 : height)),
    count,
    inner?.element,
  );
  /** @type {(path: Path | undefined, tone: string) => void} */
  const mark = (path, tone) => {
    const visits = path && Object.hasOwn(path.visits, name) ? path.visits[name] : 0;
    element.classList.toggle("visited", visits > 0);
    element.setAttribute("data-now", path?.next.includes(name) ? tone : "");
    fill(count, visits > 1 && !isTerminal ? pill(`×${number(visits)}`) : []);
    inner?.mark(path && Object.hasOwn(path.subgraphs, name) ? path.subgraphs[name] : undefined, tone);
  };
  return { element, mark };
}

/**
 * A few characters on a ground of their own, centred on the origin.
 * @param {string} text
 */
function pill(text) {
  const width = text.length * 6.1 + 9;
  return [svg("rect", { x: -width / 2, y: -7.5, width, height: 15, rx: 7.5 }), svg("text", {}, text)];
}

/** @param {number} y */
export const gate = (y) =>
  svg(
    "g",
    { class: "gate-mark", transform: `translate(9 ${y})` },
    svg("circle", { r: 7 }),
    svg("path", { d: "M-1.8 -2.6v5.2M1.8 -2.6v5.2" }),
  );

/** @type {(line: Line, drawing: Drawing) => SVGElement} */
function edge({ from, to, stroke, note, note_at, points }, drawing) {
  const looped = from === to && drawing.nodes.find((place) => place.name === from);
  const route = looped ? loop(looped) : points;
  const [[x0, y0], [x, y]] = route.slice(-2);
  const heading = (Math.atan2(y - y0, x - x0) * 180) / Math.PI;
  return svg(
    "g",
    { class: `edge ${stroke}`, "data-from": from, "data-to": to },
    svg("path", { class: "line", d: curve(route) }),
    svg("path", { class: "head", d: "M0 0l-7-3.4v6.8z", transform: `translate(${x} ${y}) rotate(${heading})` }),
    note !== "" && note_at && svg("g", { transform: `translate(${note_at})` }, pill(note)),
  );
}

/**
 * The layout leaves room for a loop on its node's right.
 * @type {(place: Place) => Point[]}
 */
function loop({ x, y, width, height }) {
  const [right, middle] = [x + width, y + height / 2];
  return [
    [right, middle - 8],
    [right + 22, middle - 16],
    [right + 22, middle + 16],
    [right, middle + 8],
  ];
}

/**
 * Rounds each bend, from the middle of one leg to the middle of the next.
 * @param {Point[]} points
 */
function curve(points) {
  const middle = (/** @type {number} */ leg) => points[leg].map((value, axis) => (value + points[leg + 1][axis]) / 2);
  const bends = points.slice(1, -1).map((point, leg) => `Q${point} ${middle(leg + 1)}`);
  return `M${points[0]}L${middle(0)}${bends.join("")}L${points.at(-1)}`;
}

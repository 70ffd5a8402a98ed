// The pane that shows a thread's graph, with zoom and a legend.

/** @import { Drawing, Path } from "./types.js" */

import { read } from "./api.js";
import { fill, h, svg } from "./dom.js";
import { draw, gate } from "./drawing.js";
import { emptyState, iconButton } from "./parts.js";

/** Below this, names are too small to read, and the graph scrolls instead. */
const SMALLEST_FIT = 0.62;
/** @type {Map<string, Drawing>} */
const drawings = new Map();

/** @param {AbortSignal} signal */
export function graphPane(signal) {
  const canvas = h("div", { class: "canvas", tabindex: 0, role: "group", "aria-label": "Drawing, which scrolls" });
  const caption = h("p", { class: "caption" });
  const picture = svg("svg", { role: "img" });
  /** @type {(Drawing & ReturnType<typeof draw>) | undefined} */
  let shown;
  /** @type {number | undefined} Unset while it fits the pane. */
  let zoom;

  const scale = () => {
    const fit = shown
      ? Math.min((canvas.offsetWidth - 16) / shown.width, (canvas.offsetHeight - 16) / shown.height)
      : 1;
    return zoom ?? Math.min(Math.max(fit, SMALLEST_FIT), 1.1);
  };
  const resize = () => {
    picture.setAttribute("width", `${(shown?.width ?? 0) * scale()}`);
    picture.setAttribute("height", `${(shown?.height ?? 0) * scale()}`);
  };
  /** @param {number} [factor] */
  const zoomBy = (factor) => {
    zoom = factor && Math.min(Math.max(scale() * factor, 0.1), 3);
    resize();
  };
  /** @param {Error} error */
  const explain = (error) => fill(canvas, emptyState("fork", "No drawing", error.message));
  const observer = new ResizeObserver(resize);
  observer.observe(canvas);
  signal.addEventListener("abort", () => observer.disconnect());

  const zooms = h(
    "div",
    { class: "actions" },
    iconButton("minus", "Zoom out", () => zoomBy(0.8)),
    iconButton("plus", "Zoom in", () => zoomBy(1.25)),
    iconButton("fit", "Fit", () => zoomBy()),
  );
  return {
    element: h("section", { class: "graph", "aria-label": "Graph" }, h("header", {}, caption, zooms), canvas, legend()),
    /**
     * Draws the graph with this name, and says whether it could.
     * @param {string} graph
     */
    async load(graph) {
      const drawing = drawings.get(graph) ?? (await read("drawing", { graph }).catch(explain));
      if (!drawing) return false;
      drawings.set(graph, drawing);
      shown = { ...drawing, ...draw(drawing) };
      picture.setAttribute("viewBox", `0 0 ${drawing.width} ${drawing.height}`);
      fill(picture, shown.element);
      fill(canvas, picture);
      resize();
      return true;
    },
    /** @type {(path: Path | undefined, tone: string, title: string) => void} */
    mark(path, tone, title) {
      shown?.mark(path, tone);
      fill(caption, title);
      const ran = Object.keys(path?.visits ?? {}).join(", ") || "nothing";
      picture.ariaLabel = `${title}. Reached: ${ran}. Next: ${path?.next.join(", ") || "nothing"}.`;
    },
  };
}

function legend() {
  /** @type {(label: string, sample: SVGElement) => HTMLElement} */
  const item = (label, sample) =>
    h("li", {}, svg("svg", { viewBox: "0 -8 18 16", "aria-hidden": "true" }, sample), label);
  const line = (/** @type {string} */ look) =>
    svg("g", { class: `edge ${look}` }, svg("path", { class: "line", d: "M0 0h18" }));
  return h(
    "ul",
    { class: "legend", "aria-label": "Legend" },
    item("taken", line("taken")),
    item("conditional", line("chosen")),
    item("exception", line("exceptional")),
    item("gate", gate(0)),
  );
}

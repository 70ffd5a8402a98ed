// Line icons on a grid of 16.

import { svg } from "./dom.js";

const PATHS = {
  inbox: "M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 2h3l1-2H14",
  list: "M6 4h8M6 8h8M6 12h8M2.5 4h.01M2.5 8h.01M2.5 12h.01",
  chat: "M2.5 3h11v8H7l-3 2.5V11H2.5z",
  check: "M3 8.5l3.2 3.2L13 5",
  cross: "M4 4l8 8M12 4l-8 8",
  pause: "M6 4v8M10 4v8",
  question: "M5.5 6a2.5 2.5 0 1 1 3.7 2.2C8.4 8.6 8 9 8 10M8 12.8h.01",
  alert: "M8 3.5v5.5M8 12.2h.01",
  clock: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 5v3l2 1.5",
  fork: "M4.5 2.5v11M4.5 10.5c0-3.5 7-1.5 7-7.5M9.5 4.5l2-2 2 2",
  tool: "M3 4.5L6.5 8 3 11.5M8.5 12H13",
  model: "M8 2l1.5 4.5L14 8l-4.5 1.5L8 14l-1.5-4.5L2 8l4.5-1.5z",
  key: "M7.5 8.5a3 3 0 1 0-4.2 4.2 3 3 0 0 0 4.2-4.2L13 3M11 5l2 2",
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 2v12M8 5.5h5M8 8h6M8 10.5h5",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  send: "M8 13V3M3.5 7.5L8 3l4.5 4.5",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));

// Numbers, times and statuses in words.

/** @import { Status, Usage } from "./types.js" */

/**
 * In the order in which they are listed.
 * @type {Record<Status, string>}
 */
export const STATUSES = {
  running: "Running",
  paused: "Paused",
  failed: "Failed",
  crashed: "Crashed",
  stopped: "Stopped",
  cancelled: "Cancelled",
  timed_out: "Timed out",
  rejected: "Rejected",
  done: "Done",
};

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/** @type {(count: number, noun: string) => string} */
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return ms < 1 ? "<1 ms" : `${ms} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 3_600_000 ? `${(ms / 60_000).toFixed(1)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

/** @param {number} nanodollars */
export const cost = (nanodollars) =>
  `$${(nanodollars / 1e9).toFixed(nanodollars < 1e5 ? 6 : nanodollars < 1e9 ? 4 : 2)}`;

/** @param {Usage} usage */
export const tokens = (usage) => (usage.input_tokens ?? 0) + (usage.output_tokens ?? 0);

/** @param {number} time */
export const date = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

const relativeTime = new Intl.RelativeTimeFormat("en", { style: "narrow" });

/**
 * Such as `5m ago` or `in 2d`.
 * @param {number} time
 */
export function relative(time) {
  const minutes = Math.trunc((time - Date.now()) / 60_000);
  if (minutes === 0) return "now";
  if (Math.abs(minutes) < 60) return relativeTime.format(minutes, "minute");
  const hours = Math.round(minutes / 60);
  return Math.abs(hours) < 24 ? relativeTime.format(hours, "hour") : relativeTime.format(Math.round(hours / 24), "day");
}

/**
 * A node, after those that lead to its graph.
 * @param {{subgraph: string[], node: string}} origin
 */
export const place = ({ subgraph, node }) => [...subgraph, node].join(" / ");

/**
 * Names, with each repeat counted, as in `search ×8`.
 * @param {string[]} names
 */
export function tally(names) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts].map(([name, count]) => (count > 1 ? `${name} ×${number(count)}` : name)).join(", ");
}

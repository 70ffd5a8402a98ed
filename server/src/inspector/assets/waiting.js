// What waits for a person, read once for both the inbox and its badge.

/** @import { Ask, Cursor, Overview, Waiting } from "./types.js" */

import { read } from "./api.js";
import { refresh } from "./poll.js";

/** @typedef {{asks: Ask[], unreadable: string[], older: Cursor | null}} Page */

/** @type {Set<(page: Page) => void>} */
const watchers = new Set();
/** @type {{page: Page, version: string, at: number} | undefined} */
let last;
/** The version misses two pauses of one millisecond, so it is not trusted for longer than this. */
const TRUSTED_MS = 15_000;

export const waiting = {
  /** @type {(signal: AbortSignal, watcher: (page: Page) => void) => void} */
  watch(signal, watcher) {
    watchers.add(watcher);
    refresh();
    signal.addEventListener("abort", () => watchers.delete(watcher));
  },
  /** @param {Overview} overview */
  async update({ counts, last_pause }) {
    const version = `${counts.paused} ${last_pause}`;
    const isCurrent = last?.version === version && Date.now() - last.at < TRUSTED_MS;
    if (!last || !isCurrent) last = { page: await waiting.page(), version, at: Date.now() };
    const { page } = last;
    for (const watcher of watchers) watcher(page);
  },
  /** @type {(cursor?: Cursor) => Promise<Page>} */
  async page(cursor) {
    const { waiting: threads, ...rest } = await read("inbox", cursor);
    return { asks: threads.flatMap(asksOf), ...rest };
  },
};

/** @type {(waiting: Waiting) => Ask[]} */
export function asksOf({ pause, ...rest }) {
  const origin = { ...rest, pause: pause.id };
  const gates = [...new Set(pause.gates.map((gate) => gate.id))];
  return /** @type {Ask[]} */ ([
    ...pause.doubts.map((doubt) => ({ ...origin, kind: "doubt", id: doubt.id, parts: [doubt] })),
    ...pause.questions.map((question) => ({ ...origin, kind: "question", id: question.id, parts: [question] })),
    ...gates.map((id) => ({ ...origin, kind: "gate", id, parts: pause.gates.filter((gate) => gate.id === id) })),
  ]);
}

// A conversation with a graph, through the routes that any client uses.

/** @import { Message, Thread, View } from "./types.js" */

import { call, request, threadPath } from "./api.js";
import { record } from "./card.js";
import { h, reconcile } from "./dom.js";
import { icon } from "./icons.js";
import { bubble, bubbles, textOf } from "./messages.js";
import { button, emptyState, problemLine } from "./parts.js";
import { latestOnly, refresh } from "./poll.js";
import { events } from "./sse.js";

const PAGE = 50;
const MODES = ["values", "messages-tuple"];

/**
 * @param {string} id
 * @param {string} graph
 * @param {import("./standing.js").Standing} standing
 * @param {AbortSignal} signal
 * @returns {View<Thread> & {enter(): void}}
 */
export function chatTab(id, graph, standing, signal) {
  /** @type {Message[]} */
  let messages = [];
  /** @type {Map<string | undefined, Message>} Replies that are being written, by their ids. */
  const drafts = new Map();
  let [shown, streams] = [PAGE, 0];
  const [problem, latest] = [problemLine(), latestOnly()];

  const list = h("ol", { class: "messages" });
  const nothing = emptyState("chat", `Chat with ${graph}`, "Its path, calls and approvals appear as it works.");
  const earlier = button("Show earlier messages", () => show(PAGE), "quiet");
  const log = h(
    "div",
    { class: "conversation", role: "log", "aria-label": "Messages", tabindex: 0 },
    earlier,
    nothing,
    list,
  );

  /** @param {() => void} change */
  const keepingTheEnd = (change) => {
    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 48;
    change();
    if (isAtEnd) log.scrollTop = log.scrollHeight;
  };
  const show = (more = 0) => {
    shown += more;
    const all = bubbles([...messages, ...drafts.values()]);
    earlier.hidden = all.length <= shown;
    nothing.hidden = all.length > 0;
    keepingTheEnd(() => reconcile(list, all.slice(-shown), (it) => it.key, bubble));
  };

  /**
   * Shows a run's events. Leaving the page does not cancel the run.
   * @param {Response} response
   */
  async function follow(response) {
    streams += 1;
    try {
      refresh();
      for await (const { event, data } of events(response)) {
        if (event === "values" && data.messages) {
          messages = data.messages;
          drafts.clear();
        } else if (event === "messages" && /^ai/i.test(data[0].type)) {
          const [chunk, draft] = [data[0], drafts.get(data[0].id)];
          drafts.set(chunk.id, { type: "ai", content: (draft?.content ?? "") + textOf(chunk) });
        } else if (event === "error") {
          problem.show(new Error(data.message));
        }
        show();
      }
    } finally {
      streams -= 1;
      drafts.clear();
      refresh();
    }
    await load();
  }

  async function load() {
    const state = await latest(call(`${threadPath(id)}/state`));
    if (!state || streams > 0) return;
    messages = state.values.messages ?? [];
    show();
  }

  /** @param {object} run */
  const stream = (run) => {
    const options = {
      stream_mode: MODES,
      multitask_strategy: "reject",
      on_disconnect: "continue",
    };
    return request(`${threadPath(id)}/runs/stream`, { assistant_id: graph, ...options, ...run }, signal);
  };

  const text = h("textarea", { rows: 1, "aria-label": "Message", placeholder: `Message ${graph}` });
  const send = h("button", { class: "primary square", "aria-label": "Send" }, icon("send"));
  const composer = h("form", { class: "composer" }, text, send);
  composer.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (text.readOnly || text.value.trim() === "") return;
    problem.show(null);
    text.readOnly = true;
    const sending = stream({ input: { messages: [{ type: "human", content: text.value }] }, if_not_exists: "create" });
    // A message that is refused stays in the box.
    const response = await sending.catch(problem.show);
    text.readOnly = false;
    if (!response) return;
    text.value = "";
    log.scrollTop = log.scrollHeight;
    follow(response).catch(problem.show);
  });
  text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    composer.requestSubmit();
  });

  const element = h("div", { class: "chat" }, log, problem.element, composer);
  standing.send = async (thread, decision) => {
    const run = await record(thread, decision);
    if (run && element.isConnected) {
      const path = `${threadPath(id)}/runs/${run.run_id}/stream?stream_mode=${MODES}`;
      request(path, undefined, signal).then(follow).catch(problem.show);
    }
    return run;
  };
  show();
  return {
    element,
    enter() {
      log.append(standing.element);
      log.scrollTop = log.scrollHeight;
      text.focus({ preventScroll: true });
    },
    update(thread) {
      text.placeholder = thread.pause ? "A new message drops what is waiting" : `Message ${graph}`;
      keepingTheEnd(() => standing.update(thread));
      return streams === 0 && load();
    },
  };
}

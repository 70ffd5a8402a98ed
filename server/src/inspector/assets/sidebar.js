// The navigation: the inbox, new chats, and the threads.

/** @import { Overview } from "./types.js" */

import { apiKey } from "./api.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { button, iconButton } from "./parts.js";
import { freshId, go, link } from "./route.js";
import { threadList } from "./thread-list.js";
import { waiting } from "./waiting.js";

const THEME = "throughline theme";

/**
 * @param {Overview} overview
 * @param {AbortSignal} signal
 */
export function sidebar({ graphs }, signal) {
  const badge = h("span", { class: "badge", hidden: true });
  const inbox = h("a", { href: link({}) }, icon("inbox"), "Inbox", badge);
  const toThreads = h("a", { href: link({ view: "threads" }), class: "to-threads" }, icon("list"), "Threads");
  const chatting = graphs.filter((graph) => graph.chats);
  const chats = chatting.map(({ name }) =>
    button([icon("chat"), chatting.length > 1 ? `Chat with ${name}` : "New chat"], () =>
      go({ thread: freshId("chat"), graph: name, tab: "chat" }),
    ),
  );
  const threads = threadList();
  waiting.watch(signal, ({ asks, older }) => {
    badge.hidden = asks.length === 0;
    fill(badge, asks.length, older && "+");
  });

  const signOut = () => {
    apiKey.forget();
    location.reload();
  };
  const header = h(
    "header",
    {},
    h("img", { src: "inspector/assets/logo.svg", alt: "", width: 22, height: 22 }),
    h("strong", {}, "Throughline"),
    apiKey.get() !== null && iconButton("key", "Forget the key", signOut),
    themeSwitch(),
  );
  const places = h("div", { class: "places" }, inbox, toThreads, chats);
  return {
    element: h("nav", { class: "sidebar" }, header, places, threads.element),
    update: (/** @type {Overview} */ overview) => Promise.all([threads.update(overview), waiting.update(overview)]),
    /** @param {import("./route.js").Route} route */
    navigate(route) {
      inbox.ariaCurrent = route.thread || route.view ? null : "page";
      toThreads.ariaCurrent = route.view ? "page" : null;
      threads.select(route.thread);
    },
  };
}

/** The page follows the system until this is pressed. */
function themeSwitch() {
  const { dataset } = document.documentElement;
  dataset.theme = localStorage.getItem(THEME) ?? "";
  return iconButton("theme", "Switch between light and dark", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const other = (dataset.theme || system) === "dark" ? "light" : "dark";
    dataset.theme = other === system ? "" : other;
    localStorage.setItem(THEME, dataset.theme);
  });
}

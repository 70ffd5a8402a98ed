// Talks to the server. Addresses are relative to the page, so that the router can be mounted anywhere.

import { parse } from "./json.js";

const KEY = `throughline key for ${location.pathname}`;

export class Refusal extends Error {
  /**
   * @param {number} status 0 if the server did not answer.
   * @param {string} message
   * @param {string} [kind] The engine's kind of error.
   */
  constructor(status, message, kind) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
    this.status = status;
    this.kind = kind;
  }
}

/** The key lasts as long as the tab. */
export const apiKey = {
  get: () => sessionStorage.getItem(KEY),
  set: (/** @type {string} */ key) => sessionStorage.setItem(KEY, key),
  forget: () => sessionStorage.removeItem(KEY),
};

/**
 * Sends a GET, or a POST if there is a body, and throws a `Refusal` unless it succeeds.
 * @param {string} path
 * @param {unknown} [body]
 * @param {AbortSignal} [signal]
 */
export async function request(path, body, signal) {
  const key = apiKey.get();
  const headers = {
    "content-type": "application/json",
    ...(key && { "x-api-key": key, authorization: `Bearer ${key}` }),
  };
  const sending = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(path, { headers, signal, cache: "no-store", ...sending }).catch(() => {
    throw new Refusal(0, "The server does not answer.");
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  const text = await response.text();
  const isJson = response.headers.get("content-type") === "application/json";
  const { detail, kind } = isJson ? parse(text) : { detail: text.slice(0, 300), kind: undefined };
  throw new Refusal(response.status, detail || `The server answered ${response.status}.`, kind);
}

/**
 * Like `request`, and reads the answer.
 * @param {string} path
 * @param {unknown} [body]
 */
export async function call(path, body) {
  return parse((await (await request(path, body)).text()) || "null");
}

/**
 * Leaves out the parameters that have no value.
 * @param {Record<string, string | null | undefined>} parameters
 */
export function queryString(parameters) {
  return new URLSearchParams(Object.entries(parameters).flatMap(([name, value]) => (value ? [[name, value]] : [])));
}

/**
 * Reads one of the inspector's own routes.
 * @template {keyof import("./types.js").Routes} Route
 * @param {Route} route
 * @param {Record<string, string | null | undefined>} [parameters]
 * @returns {Promise<import("./types.js").Routes[Route]>}
 */
export const read = (route, parameters = {}) => call(`inspector/api/${route}?${queryString(parameters)}`);

/**
 * The address of a thread among the routes that every client uses.
 * @param {string} id
 */
export const threadPath = (id) => `threads/${encodeURIComponent(id)}`;

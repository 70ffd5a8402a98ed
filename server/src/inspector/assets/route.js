// Where in the page one is. It lives in the address's fragment, so that every view has a link.

import { queryString } from "./api.js";

/** @typedef {{view?: "threads", thread?: string, tab?: string, graph?: string}} Route With no fields, the inbox. */

/** @returns {Route} */
export const current = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** @param {Route} route */
export const link = (route) => `#${queryString(route)}`;

/** @param {Route} route */
export const go = (route) => location.assign(link(route));

/**
 * A thread's id that is not in use.
 * @param {string} stem
 */
export const freshId = (stem) => `${stem}-${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`;

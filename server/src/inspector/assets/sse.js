// Reads server-sent events from a response. `EventSource` can send neither a body nor a key.

import { parse } from "./json.js";

/**
 * @param {Response} response
 * @returns {AsyncGenerator<{event: string, data: any}>}
 */
export async function* events(response) {
  const reader = /** @type {ReadableStream<BufferSource>} */ (response.body)
    .pipeThrough(new TextDecoderStream())
    .getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const frames = (rest + chunk.value).split("\n\n");
    rest = frames.pop() ?? "";
    for (const frame of frames) {
      const [event, data] = [/^event: ?(.*)/m.exec(frame)?.[1], /(?:^|\n)data: ?([^\n]*)/.exec(frame)?.[1]];
      if (event && data) yield { event, data: parse(data) };
    }
  }
}

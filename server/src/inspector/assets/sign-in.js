// Asks for the API key.

import { apiKey } from "./api.js";
import { fill, h } from "./dom.js";
import { emptyState, field, inlineForm } from "./parts.js";

/** The page then loads afresh, and so keeps nothing that was read with another key. */
export function signIn() {
  const wasRefused = apiKey.get() !== null;
  apiKey.forget();
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const submit = async () => {
    const key = input.value.trim();
    if (!/^[ -~]+$/.test(key)) throw new Error("A key has only ASCII letters, digits and punctuation.");
    apiKey.set(key);
    location.reload();
  };
  const refusal = wasRefused && h("p", { class: "problem", role: "alert" }, "The server did not accept that key.");
  const heading = emptyState("key", "This server needs a key", "It is kept until you close this tab.");
  const form = inlineForm({ label: "Open the inspector", submit }, field("API key", input), refusal);
  fill(document.body, h("main", { class: "sign-in" }, heading, form));
  input.focus();
}

// JSON that keeps every digit. A 64-bit id must not be rounded on its way to the person who approves it.

const exact = /** @type {JSON & {rawJSON?(text: string): object, isRawJSON?(value: unknown): boolean}} */ (JSON);

/** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
const keepDigits = (_, value, context) =>
  context && Number.isInteger(value) && !Number.isSafeInteger(value) ? exact.rawJSON?.(context.source) : value;

/**
 * A reviver slows parsing down, so it is used only where a long number may be.
 * @param {string} text
 */
export const parse = (text) => JSON.parse(text, /\d{16}/.test(text) ? keepDigits : undefined);

/**
 * Whether a value is a list or an object, and not a number that `parse` has wrapped.
 * @param {unknown} value
 * @returns {value is Record<string, any>}
 */
export const isNested = (value) => typeof value === "object" && value !== null && !exact.isRawJSON?.(value);

/**
 * Reads JSON that a person typed.
 * @param {string} text
 */
export function parseTyped(text) {
  try {
    return parse(text);
  } catch (cause) {
    throw new Error(`That is not JSON. ${/** @type {Error} */ (cause).message}`);
  }
}

// Keeps the page current. It reads the store, and so also sees runs in other processes.

const wakeUps = new EventTarget();

/** Makes every poll run now, as after a decision. */
export const refresh = () => wakeUps.dispatchEvent(new Event("wake"));

document.addEventListener("visibilitychange", refresh);

/**
 * Calls `tick` again and again while the tab is visible, never twice at once.
 * @param {AbortSignal} signal Stops it.
 * @param {() => Promise<number>} tick Returns how many milliseconds to rest.
 * @param {(error: Error | null) => void} report Hears how each tick went.
 */
export async function poll(signal, tick, report) {
  while (!signal.aborted) {
    const round = new AbortController();
    const woken = new Promise((wake) => wakeUps.addEventListener("wake", wake, { signal: round.signal }));
    const started = performance.now();
    let rest = 2000;
    try {
      if (!document.hidden) rest = await tick();
      report(null);
    } catch (error) {
      report(/** @type {Error} */ (error));
    }
    // A slow server is asked less often.
    rest = Math.max(rest, 2 * (performance.now() - started));
    await Promise.race([woken, new Promise((wake) => setTimeout(wake, rest))]);
    round.abort();
  }
}

/** Returns a function that awaits a promise, and gives `undefined` if it has been called again meanwhile. */
export function latestOnly() {
  let latest = 0;
  /** @type {<T>(work: Promise<T>) => Promise<T | undefined>} */
  return async (work) => {
    const turn = ++latest;
    const result = await work;
    return turn === latest ? result : undefined;
  };
}

// The view's state, which lives in the address so that it can be shared, reloaded and gone back to.

/** @type {Filter} */
export const NO_FILTER = { from: -1, to: -1, process: -1, thread: -1, kind: -1, tier: -1, focus: -1, zooms: [] };

/** @type {State} */
const DEFAULTS = {
  ...NO_FILTER,
  up: false, runtime: false, search: "", selected: -1, byTotal: false, programOnly: false, byTier: false, rows: 100,
  history: false, code: -1, left: -1, right: -1,
};

/**
 * @param {State} state
 * @returns {Filter}
 */
export function filterOf({ from, to, process, thread, kind, tier, focus, zooms }) {
  return { from, to, process, thread, kind, tier, focus, zooms };
}

/** @param {State} state */
export function isFiltered(state) {
  return JSON.stringify(filterOf(state)) !== JSON.stringify(NO_FILTER);
}

/** @param {State} state */
export function addressOf({ zooms, ...state }) {
  const query = new URLSearchParams();
  for (const [key, value] of Object.entries(state)) {
    if (value !== DEFAULTS[/** @type {keyof State} */ (key)]) query.set(key, String(value));
  }
  for (const { up, runtime, focus, frames } of zooms) {
    query.append("zoom", [Number(up), Number(runtime), focus, ...frames].join("."));
  }
  return `#${query}`;
}

/**
 * Reads the address. What does not fit this profile is left at its default.
 * @param {Profile} profile
 * @returns {State}
 */
export function readState(profile) {
  const query = new URLSearchParams(location.hash.slice(1));
  const functions = profile.frames.kinds.length;
  /** @type {(key: string, limit: number) => number} */
  const below = (key, limit) => {
    const value = Number(query.get(key) ?? -1);
    return Number.isInteger(value) && value >= 0 && value < limit ? value : -1;
  };
  const zooms = query.getAll("zoom").filter((zoom) => /^[01]\.[01]\.(-1|\d+)(\.\d+)+$/.test(zoom)).map((zoom) => {
    const [up, runtime, focus, ...frames] = zoom.split(".").map(Number);
    return { up: up === 1, runtime: runtime === 1, focus, frames };
  });
  return {
    from: below("from", Infinity),
    to: below("to", Infinity),
    process: below("process", profile.processes.length),
    thread: below("thread", profile.threads.length),
    kind: below("kind", profile.kinds.length),
    tier: below("tier", profile.tiers.length),
    focus: below("focus", functions),
    zooms: zooms.filter((zoom) => zoom.frames.every((frame) => frame < profile.frames.labels.length)),
    up: query.has("up"),
    runtime: query.has("runtime"),
    search: query.get("search") ?? "",
    selected: below("selected", functions),
    byTotal: query.has("byTotal"),
    programOnly: query.has("programOnly"),
    byTier: query.has("byTier"),
    rows: Math.max(DEFAULTS.rows, below("rows", Infinity)),
    history: query.has("history"),
    code: below("code", Infinity),
    left: below("left", Infinity),
    right: below("right", Infinity),
  };
}

/** Holds the state, and has the page drawn whenever it changes. */
export class Store {
  /**
   * @param {Profile} profile
   * @param {() => void} draw
   */
  constructor(profile, draw) {
    this.state = readState(profile);
    this.draw = draw;
    addEventListener("popstate", () => {
      this.state = readState(profile);
      draw();
    });
  }

  /**
   * @param {Partial<State>} change
   * @param {boolean} [passing] Back skips the state before, as it does each letter of a search.
   */
  go(change, passing = false) {
    const before = addressOf(this.state);
    this.state = { ...this.state, ...change };
    const address = addressOf(this.state);
    if (address === before) return;
    history[passing ? "replaceState" : "pushState"](null, "", address);
    this.draw();
  }
}

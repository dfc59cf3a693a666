// Figures for some of the functions: those of the selected one, and of a search's matches.

import { callerOf } from "./cells.js";
import { figuresOf } from "./figures.js";
import { COLLECTOR, COMPILER } from "./profile.js";

/**
 * Splits a function's own time by a key, the largest part first.
 * @param {View} view
 * @param {(charge: Charge) => number} keyOf Negative for a charge that does not count.
 */
export function splitSelf({ profile, figures, current }, keyOf) {
  /** @type {Map<number, number>} */
  const parts = new Map();
  profile.charges.forEach((charge, i) => {
    if (charge.frame !== current || figures.byCharge[i] === 0 || keyOf(charge) < 0) return;
    parts.set(keyOf(charge), (parts.get(keyOf(charge)) ?? 0) + figures.byCharge[i]);
  });
  return [...parts].sort((a, b) => b[1] - a[1]);
}

/**
 * Returns a function's callers and callees, merged over all its nodes, and a path through its widest node.
 * @param {Profile} profile
 * @param {Float64Array} sums
 * @param {number} wanted
 * @param {boolean} runtime Whether the runtime's frames between the program's count.
 */
export function neighboursOf({ tree, frames }, sums, wanted, runtime) {
  const { frame, from, to, between, firstNode } = tree;
  const [callers, callees] = [0, 0].map(() => new Tally(frames.labels.length, sums));
  /** @type {number[]} */
  const called = [];
  let [widest, path] = [0, -1];
  for (let node = frame.indexOf(wanted); node >= 0; node = frame.indexOf(wanted, node + 1)) {
    const weight = sums[to[node]] - sums[from[node]];
    if (weight === 0) continue;
    if (weight > widest) [widest, path] = [weight, from[node]];
    callers.add(frame[callerOf(tree, node, runtime)], from[node], to[node]);
    for (let child = node + 1, end = firstNode[to[node]]; child < end;) {
      if (between[child] && !runtime && frame[child] !== wanted) {
        child++;
      } else {
        called.push(child);
        child = firstNode[to[child]];
      }
    }
  }
  for (const node of Int32Array.from(called).sort()) callees.add(frame[node], from[node], to[node]);
  while (path >= 0 && sums[path + 1] === sums[path]) path++;
  return { callers: callers.sorted(), callees: callees.sorted(), path };
}

/** Sums ranges of paths by frame. They come in preorder, and one inside another of its frame adds nothing. */
class Tally {
  /**
   * @param {number} frames
   * @param {Float64Array} sums
   */
  constructor(frames, sums) {
    this.sums = sums;
    this.totals = new Float64Array(frames);
    this.counted = new Int32Array(frames);
  }

  /**
   * @param {number} frame
   * @param {number} from
   * @param {number} to
   */
  add(frame, from, to) {
    if (from < this.counted[frame]) return;
    this.counted[frame] = to;
    this.totals[frame] += this.sums[to] - this.sums[from];
  }

  /** Returns each frame with its time, the largest first. */
  sorted() {
    /** @type {[number, number][]} */
    const parts = [];
    this.totals.forEach((total, frame) => total > 0 && parts.push([frame, total]));
    return parts.sort((a, b) => b[1] - a[1]);
  }
}

/**
 * Finds the functions with some text in their name or path, in any case.
 * @param {Profile} profile
 * @param {State} state
 * @param {Figures} figures
 * @param {(frame: number) => boolean} allowed
 * @returns {Matches}
 */
export function matchesOf(profile, state, figures, allowed) {
  const { frames, files, tree } = profile;
  const text = state.search.trim().toLowerCase();
  const inFile = files.map((file) => file.toLowerCase().includes(text));
  const has = new Uint8Array(frames.labels.length);
  frames.files.forEach((file, f) => {
    has[f] = Number(allowed(f) && (inFile[file] || frames.labels[f].toLowerCase().includes(text)));
  });
  let total = timeUnder(tree, figures.sums, has);
  // The last two rows are on no stack, and take a pass of their own. So the first letters of a word do not find them.
  [COMPILER, COLLECTOR].forEach((kind, i) => {
    const row = frames.kinds.length - 2 + i;
    if (text.length < 4) has[row] = 0;
    if (has[row]) total += figures.self[row] - timeUnder(tree, figuresOf(profile, { ...state, kind }).sums, has);
  });
  return { has, total };
}

/**
 * Returns the time with any of some frames on the stack.
 * @param {Tree} tree
 * @param {Float64Array} sums
 * @param {Uint8Array} has
 */
function timeUnder({ frame, from, to, firstNode }, sums, has) {
  let total = 0;
  for (let node = 0; node < frame.length;) {
    if (has[frame[node]]) {
      total += sums[to[node]] - sums[from[node]];
      node = firstNode[to[node]];
    } else {
      node++;
    }
  }
  return total;
}

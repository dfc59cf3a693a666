// Works out every figure on the page from the samples that pass a filter.

import { callerOf, markPaths } from "./cells.js";
import { accumulate, COLLECTOR, COMPILER, HELPER } from "./profile.js";

// The ways in which a sample can fail a filter.
const [BY_TIME, BY_THREAD, BY_KIND, BY_TIER] = [1, 2, 4, 8];

/**
 * @param {Profile} profile
 * @param {Filter} filter
 * @returns {Figures}
 */
export function figuresOf(profile, filter) {
  const { charges, slices } = profile;
  const functions = profile.frames.kinds.length;
  const figures = {
    total: 0,
    sums: new Float64Array(profile.sums.length),
    byCharge: new Float64Array(charges.length),
    self: new Float64Array(functions),
    totals: new Float64Array(profile.frames.labels.length),
    kinds: new Float64Array(profile.kinds.length),
    tiers: new Float64Array(profile.tiers.length),
    threads: new Float64Array(profile.threads.length),
    kindsInTime: new Float64Array(slices * profile.kinds.length),
    tiersInTime: new Float64Array(slices * profile.tiers.length),
    topTier: new Int32Array(),
    topLine: new Int32Array(),
  };
  sumSamples(profile, filter, figures);
  accumulate(figures.sums);
  figures.total = figures.sums[figures.sums.length - 1];
  sumTotals(profile.tree, figures.sums, figures.totals);
  charges.forEach((charge, i) => (figures.self[charge.frame] += figures.byCharge[i]));
  // The rows of the compiler and the collector are on no stack.
  figures.self.forEach((self, frame) => (figures.totals[frame] = Math.max(self, figures.totals[frame])));
  const tiered = heaviest(profile, figures.byCharge, (charge) => charge.tier);
  figures.topTier = tiered.map((i) => (i < 0 ? i : charges[i].tier));
  figures.topLine = heaviest(profile, figures.byCharge, (c) => (c.line > 0 ? c.file * 2 ** 32 + c.line : -1));
  return figures;
}

/**
 * @param {Profile} profile
 * @param {Filter} filter
 * @param {Figures} figures
 */
function sumSamples(profile, filter, figures) {
  const { path, charge, thread, slice, value } = profile.samples;
  const { sums, byCharge, kinds, tiers, threads, kindsInTime, tiersInTime } = figures;
  const zooms = [...filter.zooms];
  if (filter.focus >= 0) zooms.push({ up: false, runtime: true, focus: filter.focus, frames: [filter.focus] });
  const passed = new Uint8Array(sums.length);
  for (const zoom of zooms) markPaths(profile, zoom, passed);

  const threadFails = Uint8Array.from(profile.threads, (t, i) => (
    failure(filter.thread, i, BY_THREAD) | failure(filter.process, t.process, BY_THREAD)));
  const [kindOf, tierOf, chargeFails] = [0, 0, 0].map(() => new Int32Array(profile.charges.length));
  profile.charges.forEach(({ kind, tier }, i) => {
    [kindOf[i], tierOf[i]] = [kind, tier];
    chargeFails[i] = failure(filter.kind, kind, BY_KIND) | failure(filter.tier, tier, BY_TIER);
  });
  const [from, to] = slicesOf(profile, filter);

  for (let i = 0; i < path.length; i++) {
    if (passed[path[i]] !== zooms.length) continue;
    const c = charge[i], at = slice[i], v = value[i];
    const fails = threadFails[thread[i]] | chargeFails[c] | (at < from || at >= to ? BY_TIME : 0);
    if ((fails & ~BY_TIME) === 0) {
      kindsInTime[at * kinds.length + kindOf[c]] += v;
      tiersInTime[at * tiers.length + tierOf[c]] += v;
    }
    if ((fails & ~BY_KIND) === 0) kinds[kindOf[c]] += v;
    if ((fails & ~BY_TIER) === 0) tiers[tierOf[c]] += v;
    if ((fails & ~BY_THREAD) === 0) threads[thread[i]] += v;
    if (fails !== 0) continue;
    sums[path[i] + 1] += v;
    byCharge[c] += v;
  }
}

/**
 * @param {number} chosen
 * @param {number} actual
 * @param {number} way
 */
function failure(chosen, actual, way) {
  return chosen < 0 || chosen === actual ? 0 : way;
}

/**
 * Gives a helper the kind of the compiler or the collector, if it does next to nothing but work for that.
 * @param {Profile} profile
 * @param {Figures} whole The figures with no filter.
 */
export function adoptHelpers({ samples, charges, frames, tree }, whole) {
  for (const kind of [COMPILER, COLLECTOR]) {
    const ofKind = Uint8Array.from(charges, (charge) => Number(charge.kind === kind));
    const [sums, totals] = [new Float64Array(whole.sums.length), new Float64Array(whole.totals.length)];
    for (let i = 0; i < samples.path.length; i++) {
      if (ofKind[samples.charge[i]]) sums[samples.path[i] + 1] += samples.value[i];
    }
    accumulate(sums);
    sumTotals(tree, sums, totals);
    totals.forEach((total, f) => {
      if (frames.kinds[f] === HELPER && total > 0.99 * whole.totals[f]) frames.kinds[f] = kind;
    });
  }
}

/**
 * Returns the range of the slices that start within a filter's time.
 * @param {Profile} profile
 * @param {Filter} filter
 */
export function slicesOf({ slice, slices }, { from, to }) {
  return [Math.max(0, Math.ceil(from / slice)), to < 0 ? slices : Math.ceil(to / slice)];
}

/**
 * Sums the time under each frame. A node below another of its frame adds nothing.
 * @param {Tree} tree
 * @param {Float64Array} sums
 * @param {Float64Array} totals
 */
function sumTotals({ frame, from, to, firstNode }, sums, totals) {
  const counted = new Int32Array(totals.length); // Up to which path.
  for (let node = 0; node < frame.length;) {
    const start = from[node], end = to[node], weight = sums[end] - sums[start];
    if (weight === 0) {
      node = firstNode[end];
      continue;
    }
    const f = frame[node++];
    if (start < counted[f]) continue;
    counted[f] = end;
    totals[f] += weight;
  }
}

/**
 * Groups each function's charges by a key, and returns for each function a charge of its largest group, or -1.
 * @param {Profile} profile
 * @param {Float64Array} byCharge
 * @param {(charge: Charge) => number} keyOf Negative for a charge that does not count.
 */
function heaviest({ charges, frames }, byCharge, keyOf) {
  const top = new Int32Array(frames.kinds.length).fill(-1);
  const most = new Float64Array(top.length);
  /** @type {Map<number, number>[]} */
  const groups = Array.from({ length: top.length });
  charges.forEach((charge, i) => {
    const key = keyOf(charge);
    if (byCharge[i] === 0 || key < 0) return;
    const group = (groups[charge.frame] ??= new Map());
    const sum = (group.get(key) ?? 0) + byCharge[i];
    group.set(key, sum);
    if (sum > most[charge.frame]) [most[charge.frame], top[charge.frame]] = [sum, i];
  });
  return top;
}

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
 * @param {Float64Array} sums
 * @param {string} search
 * @param {(frame: number) => boolean} allowed
 * @returns {Matches}
 */
export function matchesOf({ frames, files, tree }, sums, search, allowed) {
  const text = search.toLowerCase();
  const inFile = files.map((file) => file.toLowerCase().includes(text));
  const has = new Uint8Array(frames.labels.length);
  frames.files.forEach((file, f) => {
    has[f] = Number(allowed(f) && (inFile[file] || frames.labels[f].toLowerCase().includes(text)));
  });
  const { frame, from, to, firstNode } = tree;
  let total = 0;
  for (let node = 0; node < frame.length;) {
    if (has[frame[node]]) {
      total += sums[to[node]] - sums[from[node]];
      node = firstNode[to[node]];
    } else {
      node++;
    }
  }
  return { has, total };
}

// Works out every figure on the page from the samples that pass a filter.

import { markPaths } from "./cells.js";
import { accumulate, COLLECTOR, COMPILER, HELPER } from "./profile.js";

// The ways in which a sample can fail a filter.
const [BY_TIME, BY_THREAD, BY_KIND, BY_TIER, BY_ZOOM] = [1, 2, 4, 8, 16];
const BATCH = 4096;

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
  const tiered = heaviest(profile, figures.byCharge, profile.byTier);
  figures.topTier = tiered.map((i) => (i < 0 ? i : charges[i].tier));
  figures.topLine = heaviest(profile, figures.byCharge, profile.byLine);
  return figures;
}

/**
 * @param {Profile} profile
 * @param {Filter} filter
 * @param {Figures} figures
 */
function sumSamples(profile, filter, figures) {
  const zooms = [...filter.zooms];
  if (filter.focus >= 0) zooms.push({ up: false, runtime: true, focus: filter.focus, frames: [filter.focus] });
  const passed = new Uint8Array(profile.sums.length);
  for (const zoom of zooms) markPaths(profile, zoom, passed);

  const threadFails = Uint8Array.from(profile.threads, (t, i) => (
    failure(filter.thread, i, BY_THREAD) | failure(filter.process, t.process, BY_THREAD)));
  const [kindOf, tierOf, chargeFails] = [0, 0, 0].map(() => new Int32Array(profile.charges.length));
  for (let i = 0; i < kindOf.length; i++) {
    kindOf[i] = profile.charges[i].kind;
    tierOf[i] = profile.charges[i].tier;
    chargeFails[i] = failure(filter.kind, kindOf[i], BY_KIND) | failure(filter.tier, tierOf[i], BY_TIER);
  }
  const [from, to] = slicesOf(profile, filter);
  const sieve = { passed, zooms: zooms.length, threadFails, chargeFails, kindOf, tierOf, from, to };
  // In batches, the browser compiles the loop as a hot function and keeps it for the next filter.
  for (let start = 0; start < profile.samples.path.length; start += BATCH) {
    addSamples(profile.samples, start, sieve, figures);
  }
}

/**
 * @param {Samples} samples
 * @param {number} start
 * @param {Sieve} sieve
 * @param {Figures} figures
 */
function addSamples({ path, charge, thread, slice, value }, start, sieve, figures) {
  const { passed, zooms, threadFails, chargeFails, kindOf, tierOf, from, to } = sieve;
  const { sums, byCharge, kinds, tiers, threads, kindsInTime, tiersInTime } = figures;
  for (let i = start, end = Math.min(start + BATCH, path.length); i < end; i++) {
    const c = charge[i], at = slice[i], v = value[i];
    // These tests have no branches, as which way they go is a matter of chance.
    const outside = ((at - from) | (to - 1 - at)) >>> 31;
    const fails = threadFails[thread[i]] | chargeFails[c] | outside | (Number(passed[path[i]] !== zooms) * BY_ZOOM);
    const inStrip = v * Number((fails & ~BY_TIME) === 0), kept = v * Number(fails === 0);
    kindsInTime[at * kinds.length + kindOf[c]] += inStrip;
    tiersInTime[at * tiers.length + tierOf[c]] += inStrip;
    kinds[kindOf[c]] += v * Number((fails & ~BY_KIND) === 0);
    tiers[tierOf[c]] += v * Number((fails & ~BY_TIER) === 0);
    threads[thread[i]] += v * Number((fails & ~BY_THREAD) === 0);
    sums[path[i] + 1] += kept;
    byCharge[c] += kept;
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
  return [Math.max(0, from), to < 0 ? Infinity : to].map((time) => Math.min(slices, Math.ceil(time / slice)));
}

/**
 * Sums the time under each frame. A node below another of its frame adds nothing.
 * @param {Tree} tree
 * @param {Float64Array} sums
 * @param {Float64Array} totals
 */
function sumTotals({ frame, to, firstNode }, sums, totals) {
  const counted = new Int32Array(totals.length); // Up to which path.
  for (let path = 0; path + 1 < sums.length; path++) {
    let node = firstNode[path];
    const last = firstNode[path + 1];
    for (; node < last && to[node] > path + 1; node++) {
      if (counted[frame[node]] > path) continue;
      counted[frame[node]] = to[node];
      totals[frame[node]] += sums[to[node]] - sums[path];
    }
    // Most nodes are on one path alone.
    const weight = sums[path + 1] - sums[path];
    for (; node < last && weight > 0; node++) {
      const f = frame[node];
      if (counted[f] > path) continue;
      counted[f] = path + 1;
      totals[f] += weight;
    }
  }
}

/**
 * Returns for each function the first charge of its largest group, or -1.
 * @param {Profile} profile
 * @param {Float64Array} byCharge
 * @param {Int32Array} groups
 */
function heaviest({ charges, frames }, byCharge, groups) {
  const top = new Int32Array(frames.kinds.length).fill(-1);
  const sums = new Float64Array(charges.length);
  for (let i = 0; i < groups.length; i++) {
    if (byCharge[i] === 0 || groups[i] < 0) continue;
    const { frame } = charges[i];
    sums[groups[i]] += byCharge[i];
    if (top[frame] < 0 || sums[groups[i]] > sums[top[frame]]) top[frame] = groups[i];
  }
  return top;
}

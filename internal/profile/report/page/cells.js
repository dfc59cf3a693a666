// Merges the call tree's nodes into the frames of a flame graph, only as far as they are needed.

/** The cell above all others. */
export const ROOT = -1;

/** Finds the children of cells, for one arrangement of the samples that `sums` counts. */
export class Merger {
  /**
   * @param {Profile} profile
   * @param {Float64Array} sums
   * @param {Arrangement} arrangement
   */
  constructor(profile, sums, arrangement) {
    this.tree = profile.tree;
    this.sums = sums;
    this.arrangement = arrangement;
    // Scratch space: the members found so far, and their time and number by frame.
    this.found = new Int32Array(3 << 10);
    this.size = 0;
    this.weights = new Float64Array(profile.frames.labels.length);
    this.counts = new Int32Array(profile.frames.labels.length);
    /** @type {number[]} */
    this.frames = [];
    this.keptPath = -1;
    this.keptFrame = -1;
  }

  /** @returns {Cell} */
  root() {
    const weight = this.sums[this.sums.length - 1];
    return { frame: ROOT, x: 0, weight, depth: 0, parent: null, members: new Int32Array() };
  }

  /**
   * @param {number} node
   * @param {number} from
   * @param {number} to
   */
  add(node, from, to) {
    const weight = this.sums[to] - this.sums[from];
    if (weight === 0) return;
    if (this.size === this.found.length) {
      const larger = new Int32Array(4 * this.size);
      larger.set(this.found);
      this.found = larger;
    }
    this.found[this.size++] = node;
    this.found[this.size++] = from;
    this.found[this.size++] = to;
    const frame = this.tree.frame[node];
    if (this.counts[frame]++ === 0) this.frames.push(frame);
    this.weights[frame] += weight;
    if (from <= this.keptPath && this.keptPath < to) this.keptFrame = frame;
  }

  /**
   * Adds the outermost of the nodes in a range that are shown, or that have a frame.
   * @param {number} node
   * @param {number} end
   * @param {number} wanted
   */
  addOutermost(node, end, wanted) {
    const { frame, from, to, between, firstNode } = this.tree;
    const hiding = !this.arrangement.runtime;
    while (node < end) {
      if (wanted < 0 ? hiding && between[node] : frame[node] !== wanted) {
        node++;
      } else {
        this.add(node, from[node], to[node]);
        node = firstNode[to[node]];
      }
    }
  }

  /** @param {Cell} cell */
  collect({ frame, members }) {
    const { tree, arrangement: { up, focus, runtime } } = this;
    if (frame === ROOT && up && focus < 0) {
      for (let path = 1; path < tree.firstNode.length; path++) this.add(tree.firstNode[path] - 1, path - 1, path);
    } else if (frame === ROOT) {
      this.addOutermost(0, tree.frame.length, focus);
    }
    for (let i = 0; i < members.length; i += 3) {
      if (up) {
        const caller = callerOf(tree, members[i], runtime);
        if (caller >= 0) this.add(caller, members[i + 1], members[i + 2]);
      } else {
        this.addOutermost(members[i] + 1, tree.firstNode[members[i + 2]], -1);
      }
    }
  }

  /**
   * Returns the children that `keep` accepts, and the one on keptPath, widest first.
   * @param {Cell} cell
   * @param {(frame: number, weight: number) => boolean} keep
   */
  children(cell, keep) {
    const { weights, counts } = this;
    this.size = this.frames.length = 0;
    this.keptFrame = -1;
    this.collect(cell);
    const kept = this.frames.filter((frame) => frame === this.keptFrame || keep(frame, weights[frame]));
    kept.sort((a, b) => weights[b] - weights[a] || a - b);
    const members = new Int32Array(3 * kept.reduce((sum, frame) => sum + counts[frame], 0));
    let [x, at] = [cell.x, 0];
    const children = kept.map((frame) => {
      const [weight, start] = [weights[frame], at];
      at += 3 * counts[frame];
      x += weight;
      counts[frame] = -1 - start; // From here on, where its next member goes.
      const own = members.subarray(start, at);
      return { frame, x: x - weight, weight, depth: cell.depth + 1, parent: cell, members: own };
    });
    const { found, size, tree: { frame } } = this;
    for (let i = 0; i < size; i += 3) {
      const place = -1 - counts[frame[found[i]]];
      if (place < 0) continue;
      members[place] = found[i];
      members[place + 1] = found[i + 1];
      members[place + 2] = found[i + 2];
      counts[frame[found[i]]] -= 3;
    }
    for (const each of this.frames) weights[each] = counts[each] = 0;
    return children;
  }
}

/**
 * @param {Tree} tree
 * @param {number} node
 * @param {boolean} runtime Whether the runtime's frames between the program's count.
 */
export function callerOf(tree, node, runtime) {
  do node = tree.parent[node];
  while (node >= 0 && tree.between[node] && !runtime);
  return node;
}

/**
 * Counts 1 more for each path that goes through a frame of a graph.
 * @param {Profile} profile
 * @param {Zoom} zoom
 * @param {Uint8Array} passed
 */
export function markPaths(profile, zoom, passed) {
  const merger = new Merger(profile, profile.sums, zoom);
  let cell = merger.root();
  for (const wanted of zoom.frames) {
    [cell] = merger.children(cell, (frame) => frame === wanted);
    if (!cell) return;
  }
  for (let i = 0; i < cell.members.length; i += 3) {
    for (let path = cell.members[i + 1]; path < cell.members[i + 2]; path++) passed[path]++;
  }
}

/**
 * Returns the cells of each row, from left to right.
 * @param {Profile} profile
 * @param {Float64Array} sums
 * @param {Arrangement} arrangement
 * @param {number} least The weight of the narrowest cell that can be seen.
 * @param {number} keptPath A path whose cells are there however narrow they are.
 */
export function layOut(profile, sums, arrangement, least, keptPath) {
  const merger = new Merger(profile, sums, arrangement);
  merger.keptPath = keptPath;
  const rows = [];
  for (let row = [merger.root()]; row.length > 0 && row[0].weight > 0;) {
    rows.push(row);
    row = row.flatMap((cell) => merger.children(cell, (_, weight) => weight >= least));
  }
  return rows;
}

/**
 * Returns the frames that lead to a cell.
 * @param {Cell} cell
 */
export function framesTo(cell) {
  const frames = [];
  for (let at = cell; at.parent; at = at.parent) frames.push(at.frame);
  return frames.reverse();
}

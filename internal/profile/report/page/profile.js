// Reads the profile that the page holds.

// The first of runtimes.Kind.
export const [PROGRAM, LIBRARY, COMPILER, COLLECTOR, HELPER] = [0, 1, 2, 3, 4];

/** Reads unsigned varints. */
class Numbers {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  next() {
    let byte = this.bytes[this.at++];
    if (byte < 128) return byte;
    let value = byte & 127;
    byte = this.bytes[this.at++];
    if (byte < 128) return value | (byte << 7);
    // A sample's value can have more bits than the shift operators keep.
    for (let scale = 128; ; scale *= 128) {
      value += (byte & 127) * scale;
      if (byte < 128) return value;
      byte = this.bytes[this.at++];
    }
  }
}

/** @param {string} base64 */
async function inflate(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  // gzip ends with the size of its content.
  const bytes = new Uint8Array(new DataView(packed.buffer).getUint32(packed.length - 4, true));
  const stream = new DecompressionStream("gzip");
  const writer = stream.writable.getWriter();
  void writer.write(packed);
  void writer.close();
  const reader = stream.readable.getReader();
  for (let at = 0, chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    bytes.set(chunk.value, at);
    at += chunk.value.length;
  }
  return bytes;
}

/**
 * @param {Numbers} numbers
 * @param {number} count
 * @returns {Samples}
 */
function readSamples(numbers, count) {
  const [path, charge, thread, slice] = [0, 0, 0, 0].map(() => new Int32Array(count));
  const value = new Float64Array(count);
  for (let i = 0, last = 0; i < count; i++) {
    path[i] = last += numbers.next();
    charge[i] = numbers.next();
    thread[i] = numbers.next();
    slice[i] = numbers.next();
    value[i] = numbers.next();
  }
  return { path, charge, thread, slice, value };
}

/**
 * Each path comes as the number of frames that it shares with the one before, and then its others.
 * @param {Numbers} numbers
 * @param {number} paths
 * @param {Data["frames"]} frames
 * @returns {Tree}
 */
function readTree(numbers, paths, frames) {
  const nodes = new DataView(numbers.bytes.buffer).getUint32(numbers.bytes.length - 4, true);
  const frame = frames.labels.length <= 0x10000 ? new Uint16Array(nodes) : new Int32Array(nodes);
  const [parent, from, to] = [0, 0, 0].map(() => new Int32Array(nodes));
  const tree = { frame, parent, from, to, between: new Uint8Array(nodes), firstNode: new Int32Array(paths + 1) };
  const kinds = Int8Array.from(frames.labels, (_, f) => frames.kinds[f] ?? -1);
  /** @type {number[]} The nodes of the last path. */
  const open = [];
  for (let path = 0, depth = 0; path <= paths; path++) {
    const shared = path < paths ? numbers.next() : 0;
    // Nodes that the last path brought are closed already, unless this one shares them.
    for (let d = shared; d < depth && open[d] < tree.firstNode[path - 1]; d++) to[open[d]] = path;
    if (path === paths) break;
    depth = shared + numbers.next();
    readPath(numbers, tree, path, open, shared, depth, kinds);
  }
  return tree;
}

/**
 * @param {Numbers} numbers
 * @param {Tree} tree
 * @param {number} path
 * @param {number[]} open
 * @param {number} shared
 * @param {number} depth
 * @param {Int8Array} kinds By frame.
 */
function readPath(numbers, { frame, parent, from, to, between, firstNode }, path, open, shared, depth, kinds) {
  let node = firstNode[path];
  let top = shared > 0 ? open[shared - 1] : -1;
  for (let d = shared; d < depth; d++) {
    const f = (frame[node] = numbers.next());
    parent[node] = top;
    from[node] = path;
    to[node] = path + 1;
    if (kinds[f] === PROGRAM || kinds[f] === LIBRARY) {
      for (; kinds[frame[top]] > LIBRARY && !between[top]; top = parent[top]) between[top] = 1;
    }
    open[d] = top = node++;
  }
  firstNode[path + 1] = node;
}

/**
 * Returns for each charge the first that has its function and its key, or -1.
 * @param {Charge[]} charges
 * @param {(charge: Charge) => number} keyOf Negative for a charge that is in no group.
 */
function groupCharges(charges, keyOf) {
  /** @type {Map<number, Map<number, number>>} */
  const byKey = new Map();
  return Int32Array.from(charges, (charge, i) => {
    const key = keyOf(charge);
    if (key < 0) return -1;
    const firsts = byKey.get(key) ?? new Map();
    if (!firsts.has(charge.frame)) byKey.set(key, firsts.set(charge.frame, i));
    return firsts.get(charge.frame);
  });
}

/**
 * Turns the time of each path, which lies one place to the right, into running sums.
 * @param {Float64Array} sums
 */
export function accumulate(sums) {
  for (let i = 1; i < sums.length; i++) sums[i] += sums[i - 1];
}

/**
 * @param {string} json
 * @param {string} base64
 * @returns {Promise<Profile>}
 */
export async function readProfile(json, base64) {
  const data = /** @type {Data} */ (JSON.parse(json));
  const numbers = new Numbers(await inflate(base64));
  const next = () => numbers.next();
  const counts = { charges: next(), compilations: next(), samples: next(), paths: next() };
  const charges = Array.from({ length: counts.charges }, () => (
    { kind: next(), tier: next(), frame: next(), helper: next() - 1, file: next(), line: next() }));
  const compilations = Array.from({ length: counts.compilations }, () => (
    { slice: next(), frame: next(), tier: next(), process: next() - 1 }));
  const samples = readSamples(numbers, counts.samples);
  const tree = readTree(numbers, counts.paths, data.frames);
  const sums = new Float64Array(counts.paths + 1);
  for (let i = 0; i < counts.samples; i++) sums[samples.path[i] + 1] += samples.value[i];
  accumulate(sums);
  const byTier = groupCharges(charges, (c) => c.tier);
  const byLine = groupCharges(charges, (c) => (c.line > 0 ? c.file * 2 ** 32 + c.line : -1));
  return { ...data, charges, byTier, byLine, compilations, samples, tree, sums, total: sums[counts.paths] };
}

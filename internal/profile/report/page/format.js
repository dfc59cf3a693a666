// How figures, places and colours are spelled.

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  return `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  if (milliseconds >= 1000) return `${Number((milliseconds / 1000).toFixed(2))} s`;
  return `${Number(milliseconds.toPrecision(3))} ms`;
}

/**
 * @param {Profile} profile
 * @param {number} value
 */
export function amount({ unit }, value) {
  if (unit === "nanoseconds") return duration(value / 1e6);
  return `${value.toLocaleString("en", { notation: "compact" })} ${unit}`;
}

/**
 * @param {View} view
 * @param {number} value
 */
export function share({ profile, figures }, value) {
  return `${percent(value, figures.total)} (${amount(profile, value)})`;
}

/**
 * @param {number} count
 * @param {string} one
 * @param {string} [many]
 */
export function counted(count, one, many = `${one}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

/**
 * Returns the path of a function's hottest line, or else of its start.
 * @param {View} view
 * @param {number} frame
 */
export function placeOf({ profile, figures }, frame) {
  const { files, lines } = profile.frames;
  const { file, line } = profile.charges[figures.topLine[frame]] ?? { file: files[frame], line: lines[frame] };
  const path = profile.files[file] ?? "";
  return line > 0 && path ? `${path}:${line}` : path;
}

/** @param {string} path */
export function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** The colour of a frame that is no function, or that has no tier. */
export const PLAIN = "--plain";

/** @param {number} kind */
export function kindColour(kind) {
  return `--kind${kind}`;
}

/**
 * @param {Profile} profile
 * @param {number} tier
 */
export function tierColour({ tiers }, tier) {
  const fixed = ["native", "kernel", "unnamed"];
  if (fixed.includes(tiers[tier])) return `--${tiers[tier]}`;
  return `--tier${tiers.slice(0, tier).filter((name) => !fixed.includes(name)).length % 8}`;
}

/** Returns what looks up CSS variables for a canvas, in the current theme. */
export function palette() {
  const style = getComputedStyle(document.documentElement);
  /** @type {Record<string, string>} */
  const known = {};
  return (/** @type {string} */ name) => (known[name] ??= style.getPropertyValue(name));
}

/**
 * Shortens a name. A qualified one loses its packages or namespaces first.
 * @param {string} name
 * @param {number} letters
 */
export function fit(name, letters) {
  for (let rest; name.length > letters && (rest = /^[\w$]+(?:\.|::)(.+)/.exec(name));) name = rest[1];
  return name.length <= letters ? name : `${name.slice(0, letters - 1)}…`;
}

// CPU across the run, by kind and by tier, with the compilations. A range of it filters the page.

import { byId, choice, contextOf, element, hasModifier, hideTooltip, showTooltip, swatch } from "./dom.js";
import { slicesOf } from "./figures.js";
import { counted, duration, kindColour, palette, percent, tierColour } from "./format.js";

// The top and the height of each lane, in pixels.
const LANES = { kinds: [0, 46], tiers: [50, 34], marks: [87, 12], axis: [101, 15] };

export class Strip {
  /** @param {import("./state.js").Store} store */
  constructor(store) {
    this.store = store;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("strip"));
    /** @type {View | null} */
    this.view = null;
    /** @type {[number, number] | null} The slices at which a drag began and is. */
    this.drag = null;
    this.canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.canvas.setPointerCapture(event.pointerId);
      this.drag = [this.sliceAt(event), this.sliceAt(event)];
    });
    this.canvas.addEventListener("pointermove", (event) => this.move(event));
    this.canvas.addEventListener("pointerup", () => this.drag && this.choose(this.drag[0], this.drag[1]));
    this.canvas.addEventListener("pointercancel", () => (this.drag = null));
    this.canvas.addEventListener("pointerleave", hideTooltip);
    this.canvas.addEventListener("keydown", (event) => this.press(event));
  }

  /** @param {PointerEvent} event */
  sliceAt(event) {
    const { left, width } = this.canvas.getBoundingClientRect();
    const slices = this.view?.profile.slices ?? 0;
    return Math.max(0, Math.min(slices, Math.round(((event.clientX - left) / width) * slices)));
  }

  /**
   * Filters by the slices between two. An empty range is the whole run.
   * @param {number} a
   * @param {number} b
   */
  choose(a, b) {
    const length = this.view?.profile.slice ?? 0;
    this.drag = null;
    this.store.go(a === b ? { from: -1, to: -1 } : { from: Math.min(a, b) * length, to: Math.max(a, b) * length });
    this.paint();
  }

  /** @param {PointerEvent} event */
  move(event) {
    if (!this.view) return;
    const { profile, figures } = this.view;
    if (this.drag) {
      this.drag[1] = this.sliceAt(event);
      this.paint();
    }
    const step = this.step();
    const from = Math.min(this.sliceAt(event), profile.slices - 1);
    const start = from - (from % step);
    /** @type {(names: string[], inTime: Float64Array) => string} */
    const split = (names, inTime) => {
      const parts = bar(inTime, names.length, start, step);
      return names.flatMap((name, i) => (parts[i] > 0 ? [`${name} ${percent(parts[i], sum(parts))}`] : [])).join(", ");
    };
    const compiled = this.compilations().filter((c) => c.slice >= start && c.slice < start + step);
    const names = compiled.slice(0, 3).map((c) => `${profile.frames.labels[c.frame]} (${profile.tiers[c.tier]})`);
    showTooltip(event, [
      `${duration(start * profile.slice)} to ${duration((start + step) * profile.slice)}`,
      split(profile.kinds, figures.kindsInTime),
      split(profile.tiers, figures.tiersInTime),
      compiled.length > 0 ? `${counted(compiled.length, "compilation")}: ${names.join(", ")}` : "",
    ]);
  }

  /**
   * The arrows move the range by a twentieth of the run, and with Shift its end.
   * @param {KeyboardEvent} event
   */
  press(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction || !this.view || hasModifier(event)) return;
    event.preventDefault();
    const { profile, state } = this.view;
    const step = Math.ceil(profile.slices / 20);
    const [from, to] = slicesOf(profile, state);
    const by = Math.min(direction * step, profile.slices - to);
    if (state.to < 0) this.choose(0, step);
    else if (event.shiftKey) this.choose(from, Math.max(from + 1, to + by));
    else this.choose(from + Math.max(by, -from), to + Math.max(by, -from));
  }

  /** The slices in one bar: enough to be seen, and to hold more than a few samples. */
  step() {
    const { slices = 1, samples } = this.view?.profile ?? {};
    return Math.ceil(slices / Math.max(1, Math.min(this.canvas.clientWidth / 4, (samples?.value.length ?? 0) / 16)));
  }

  compilations() {
    if (!this.view) return [];
    const { profile, state: { process, thread, tier } } = this.view;
    const wanted = thread < 0 ? process : profile.threads[thread].process;
    return profile.compilations.filter((c) => (wanted < 0 || c.process === wanted) && (tier < 0 || c.tier === tier));
  }

  /** @param {View} view */
  draw(view) {
    const { profile, figures, state } = (this.view = view);
    /** @type {(by: "kind" | "tier", names: string[], values: Float64Array, colour: (i: number) => string) => Node[]} */
    const legend = (filter, names, values, colour) => names.flatMap((name, i) => (
      values[i] > 0 || state[filter] === i || (filter === "tier" && profile.compilations.some((c) => c.tier === i))
        ? [choice(this.store, filter, i, swatch(colour(i)), `${name} `,
          element("b", "", percent(values[i], sum(values))))]
        : []));
    byId("kinds").replaceChildren(...legend("kind", profile.kinds, figures.kinds, kindColour));
    byId("tiers").replaceChildren(...legend("tier", profile.tiers, figures.tiers, (i) => tierColour(profile, i)));
    this.canvas.hidden = profile.slices === 1;
    byId("untimed").hidden = profile.slices > 1 || profile.total === 0;
    byId("marks").hidden = profile.compilations.length === 0;
    this.paint();
  }

  paint() {
    if (!this.view || this.canvas.hidden) return;
    const { profile, figures, state, current } = this.view;
    const [context, colour, width] = [contextOf(this.canvas), palette(), this.canvas.clientWidth];
    const scale = width / profile.slices;
    context.font = "11px system-ui, sans-serif";
    const peak = this.paintLane(context, LANES.kinds, figures.kindsInTime, (i) => colour(kindColour(i)));
    this.paintLane(context, LANES.tiers, figures.tiersInTime, (i) => colour(tierColour(profile, i)));

    const [top, height] = LANES.marks;
    const compilations = this.compilations();
    const colours = profile.tiers.map((_, i) => colour(tierColour(profile, i)));
    for (const { slice, tier } of compilations) {
      context.fillStyle = colours[tier];
      context.fillRect(Math.floor(slice * scale), top, 1, height / 2);
    }
    context.fillStyle = colour("--text");
    for (const { slice } of compilations.filter((c) => c.frame === current)) {
      context.fill(new Path2D(`M${slice * scale},${top + 4} l4,8 h-8 z`));
    }

    context.fillStyle = colour("--dim");
    const length = profile.slices * profile.slice;
    const decade = 10 ** Math.floor(Math.log10((length * 80) / width));
    const tick = decade * ([1, 2, 5].find((factor) => (factor * decade * width) / length >= 80) ?? 10);
    for (let time = 0; (time / length) * width < width - 120; time += tick) {
      const x = Math.floor((time / length) * width);
      context.fillRect(x, LANES.axis[0], 1, 6);
      context.fillText(duration(time), x + 4, LANES.axis[0] + 8);
    }
    if (profile.unit === "nanoseconds") {
      const runs = state.process < 0 && state.thread < 0 ? profile.runs : 1;
      context.textAlign = "right";
      const cores = peak / (this.step() * profile.slice * 1e6 * runs);
      context.fillText(`peak ${cores.toFixed(1)} cores`, width, LANES.axis[0] + 8);
    }

    const [from, to] = (this.drag ? this.drag.toSorted((a, b) => a - b) : slicesOf(profile,
      state)).map((s) => s * scale);
    if (!this.drag && state.from < 0 && state.to < 0) return;
    context.fillStyle = colour("--veil");
    context.fillRect(0, 0, from, LANES.axis[0]);
    context.fillRect(to, 0, width - to, LANES.axis[0]);
    context.strokeStyle = colour("--accent");
    context.strokeRect(from + 0.5, 0.5, Math.max(1, to - from - 1), LANES.axis[0] - 1);
  }

  /**
   * Paints stacked bars, and returns the time in the tallest.
   * @param {CanvasRenderingContext2D} context
   * @param {number[]} lane
   * @param {Float64Array} inTime
   * @param {(part: number) => string} colourOf
   */
  paintLane(context, [top, height], inTime, colourOf) {
    const slices = this.view?.profile.slices ?? 1;
    const [step, scale] = [this.step(), this.canvas.clientWidth / slices];
    const bars = Array.from({ length: Math.ceil(slices / step) },
      (_, i) => bar(inTime, inTime.length / slices, i * step, step));
    const peak = Math.max(...bars.map(sum));
    bars.forEach((parts, i) => {
      const [left, right] = [i, i + 1].map((edge) => Math.round(edge * step * scale));
      let y = top + height;
      parts.forEach((part, which) => {
        if (part === 0) return;
        context.fillStyle = colourOf(which);
        y -= (part / peak) * height;
        context.fillRect(left, y, right - left, (part / peak) * height);
      });
    });
    return peak;
  }
}

/**
 * Sums some slices by kind or tier.
 * @param {Float64Array} inTime
 * @param {number} parts
 * @param {number} start
 * @param {number} slices
 */
function bar(inTime, parts, start, slices) {
  const sums = new Float64Array(parts);
  inTime.subarray(start * parts, (start + slices) * parts).forEach((value, i) => (sums[i % parts] += value));
  return sums;
}

/** @param {Float64Array} values */
export function sum(values) {
  return values.reduce((a, b) => a + b, 0);
}

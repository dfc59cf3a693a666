// The flame graph. It draws only the samples that pass the filter, and a zoom is one more filter.

import { framesTo, layOut, ROOT } from "./cells.js";
import { byId, contextOf, element, hasModifier, hideTooltip, showTooltip, swatch } from "./dom.js";
import { fit, kindColour, palette, placeOf, PLAIN, share, tierColour } from "./format.js";

const ROW = 19;

export class Flame {
  /** @param {import("./state.js").Store} store */
  constructor(store) {
    this.store = store;
    this.box = byId("flame-box");
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("flame"));
    /** @type {View | null} */
    this.view = null;
    /** @type {Cell[][]} */
    this.rows = [];
    /** @type {Cell | null} The cell that was clicked, and that the keyboard moves from. */
    this.cursor = null;
    /** @type {MouseEvent | null} */
    this.pointer = null;
    this.canvas.addEventListener("mousemove", (event) => this.hover(event));
    this.canvas.addEventListener("mouseleave", () => this.hover(null));
    this.canvas.addEventListener("click", (event) => {
      const cell = this.cellAt(event);
      if (cell && cell === this.cursor) this.zoom(cell);
      else if (cell) this.moveTo(cell, false);
    });
    this.canvas.addEventListener("keydown", (event) => this.press(event));
    this.box.addEventListener("scroll", () => this.paint());
    addEventListener("scroll", () => this.hover(this.pointer));
  }

  /**
   * @param {View} view
   * @param {number} path A path through the current function, which is drawn however narrow it is.
   */
  draw(view, path) {
    const { profile, figures, state, current } = view;
    const moved = current !== this.view?.current || view.order !== this.view.order || state.up !== this.view.state.up;
    const frames = this.cursor && framesTo(this.cursor);
    this.view = view;
    this.rows = layOut(profile, figures.sums, state, figures.total / Math.max(1, this.canvas.clientWidth), path);
    this.cursor = frames && this.find(frames);
    byId("flame-rows").style.height = `${this.rows.length * ROW}px`;
    this.canvas.style.height = `${Math.min(this.rows.length * ROW, this.box.clientHeight)}px`;
    const chosen = state.selected >= 0 || view.matches;
    const own = this.rows.flat().filter((cell) => cell.frame === current);
    if (this.cursor && this.cursor.frame in profile.frames.kinds && this.cursor.frame !== current) this.cursor = null;
    if (moved && this.cursor) this.scrollTo(this.cursor);
    else if (moved && chosen && own.length > 0) this.scrollTo(own.reduce((a, b) => (b.weight > a.weight ? b : a)));
    this.drawLegend(view);
    this.paint();
  }

  /**
   * @param {Cell} cell
   * @returns {Cell[]}
   */
  childrenOf(cell) {
    return this.rows[cell.depth + 1]?.filter((child) => child.parent === cell) ?? [];
  }

  /** @param {number[]} frames */
  find(frames) {
    /** @type {Cell | undefined} */
    let cell = this.rows[0]?.[0];
    for (const frame of frames) {
      cell = cell && this.childrenOf(cell).find((child) => child.frame === frame);
    }
    return cell ?? null;
  }

  /** @param {Cell} cell */
  scrollTo(cell) {
    const [y, { scrollTop, clientHeight }] = [cell.depth * ROW, this.box];
    if (y < scrollTop || y + ROW > scrollTop + clientHeight) this.box.scrollTop = y - clientHeight / 2;
  }

  /** @param {number} frame */
  colourOf(frame) {
    if (!this.view) return PLAIN;
    const { profile, figures, state, matches } = this.view;
    if (matches?.has[frame]) return "--match";
    if (state.byTier) return figures.topTier[frame] >= 0 ? tierColour(profile, figures.topTier[frame]) : PLAIN;
    return profile.frames.kinds[frame] >= 0 ? kindColour(profile.frames.kinds[frame]) : PLAIN;
  }

  /** @param {View} view */
  drawLegend({ profile, state }) {
    const used = new Set(this.rows.flat().map((cell) => this.colourOf(cell.frame)));
    const entries = [
      ...profile.kinds.map((name, i) => [kindColour(i), name]),
      ...profile.tiers.map((name, i) => [tierColour(profile, i), name]),
      [PLAIN, state.byTier ? "no time of its own" : "process or cut stack"],
      ["--match", "match"],
    ].filter(([colour]) => used.has(colour));
    byId("flame-legend").replaceChildren(...entries.map(([colour, name]) => element("span", "", swatch(colour), name)));
  }

  /** @param {Cell} cell */
  labelOf({ frame }) {
    return frame === ROOT ? "all" : (this.view?.profile.frames.labels[frame] ?? "");
  }

  paint() {
    if (!this.view) return;
    const { figures, current, matches } = this.view;
    const [context, colour] = [contextOf(this.canvas), palette()];
    const scale = this.canvas.clientWidth / figures.total;
    context.font = `11.5px ${colour("--mono")}`;
    const letter = context.measureText("m").width;
    const top = this.box.scrollTop;
    const cells = this.rows.slice(Math.floor(top / ROW), Math.ceil((top + this.canvas.clientHeight) / ROW)).flat();
    for (const cell of cells) {
      const [x, y, width] = [cell.x * scale, cell.depth * ROW - top, cell.weight * scale];
      context.fillStyle = colour(this.colourOf(cell.frame));
      context.fillRect(x, y, Math.max(width - 1, matches?.has[cell.frame] ? 2 : 0.6), ROW - 1);
      context.fillStyle = colour("--text");
      if (width > 4 * letter) context.fillText(fit(this.labelOf(cell), (width - 8) / letter), x + 4, y + ROW / 2);
    }
    for (const cell of cells.filter((each) => each === this.cursor || (each.frame === current && current >= 0))) {
      // A sliver is widened, until its colour shows inside its outline.
      const width = Math.max(8, cell.weight * scale - 2);
      const [x, y] = [Math.min(cell.x * scale, this.canvas.clientWidth - width - 1), cell.depth * ROW - top];
      context.fillStyle = colour(this.colourOf(cell.frame));
      if (width === 8) context.fillRect(x, y, width, ROW - 1);
      context.strokeStyle = colour(cell === this.cursor ? "--accent" : "--text");
      context.lineWidth = cell === this.cursor ? 2.5 : 1.5;
      context.strokeRect(x + 0.5, y + 0.5, width, ROW - 2);
    }
    byId("status").textContent = this.cursor
      ? `${this.labelOf(this.cursor)}: ${share(this.view, this.cursor.weight)}`
      : "Click a frame to select it, and again to zoom. The arrows, Enter and Esc work too.";
    this.hover(this.pointer);
  }

  /** @param {MouseEvent} event */
  cellAt({ clientX, clientY }) {
    const { left, top, bottom, width } = this.canvas.getBoundingClientRect();
    if (clientY < top || clientY > bottom) return undefined;
    const x = ((clientX - left) / width) * (this.view?.figures.total ?? 0);
    const row = this.rows[Math.floor((clientY - top + this.box.scrollTop) / ROW)];
    return row?.find((cell) => cell.x <= x && x < cell.x + cell.weight);
  }

  /** @param {MouseEvent | null} pointer */
  hover(pointer) {
    if (!pointer && !this.pointer) return;
    this.pointer = pointer;
    const cell = pointer && this.cellAt(pointer);
    if (!pointer || !cell || !this.view) {
      hideTooltip();
      return;
    }
    const kind = this.view.profile.kinds[this.view.profile.frames.kinds[cell.frame]];
    const about = kind ? [kind, placeOf(this.view, cell.frame)].filter(Boolean).join(" · ") : "";
    showTooltip(pointer, [this.labelOf(cell), `${share(this.view, cell.weight)} here`, about]);
  }

  /**
   * @param {Cell} cell
   * @param {boolean} passing
   */
  moveTo(cell, passing) {
    this.cursor = cell;
    this.scrollTo(cell);
    if (this.view?.profile.frames.kinds[cell.frame] !== undefined) this.store.go({ selected: cell.frame }, passing);
    this.paint();
  }

  /**
   * A zoom replaces the last one if that was made in the same graph, and else narrows it.
   * @param {Cell} cell
   */
  zoom(cell) {
    const { up, runtime, focus, zooms } = this.store.state;
    const last = zooms.at(-1);
    const same = last?.up === up && last.runtime === runtime && last.focus === focus;
    const added = cell.frame === ROOT ? [] : [{ up, runtime, focus, frames: framesTo(cell) }];
    this.store.go({ zooms: [...(same || cell.frame === ROOT ? zooms.slice(0, -1) : zooms), ...added] });
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const cell = this.cursor ?? this.rows[0]?.[0];
    if (!cell || hasModifier(event)) return;
    const row = this.rows[cell.depth];
    const targets = new Map([
      ["ArrowUp", cell.parent],
      ["ArrowDown", this.childrenOf(cell).at(0)],
      ["ArrowLeft", row[row.indexOf(cell) - 1]],
      ["ArrowRight", row[row.indexOf(cell) + 1]],
    ]);
    if (event.key === "Enter") this.zoom(cell);
    else if (targets.has(event.key)) this.moveTo(targets.get(event.key) ?? cell, event.repeat || this.cursor !== null);
    else return;
    event.preventDefault();
  }
}

// The table of functions.

import { button, byId, element, functionLink, hasModifier, reveal, swatch } from "./dom.js";
import { baseName, counted, kindColour, percent, placeOf } from "./format.js";

export class Table {
  /** @param {import("./state.js").Store} store */
  constructor(store) {
    this.store = store;
    this.body = byId("rows");
    /** @type {View | null} */
    this.view = null;
    byId("by-self").addEventListener("click", () => store.go({ byTotal: false }));
    byId("by-total").addEventListener("click", () => store.go({ byTotal: true }));
    this.body.addEventListener("keydown", (event) => this.press(event));
  }

  /**
   * The arrows move between rows. All other keys are the browser's.
   * @param {KeyboardEvent} event
   */
  press(event) {
    const row = /** @type {HTMLElement} */ (event.target).closest("tr");
    const target = { ArrowUp: row?.previousElementSibling, ArrowDown: row?.nextElementSibling }[event.key];
    if (!(target instanceof HTMLElement) || hasModifier(event)) return;
    event.preventDefault();
    target.querySelector("a")?.focus();
    this.store.go({ selected: Number(target.dataset.frame) }, this.store.state.selected >= 0);
  }

  /** @param {View} view */
  draw(view) {
    const { order, state, current } = view;
    const moved = current !== this.view?.current || order !== this.view.order;
    this.view = view;
    const shown = order.slice(0, state.rows);
    // A function that was reached from elsewhere has its row too.
    if (order.indexOf(current) >= state.rows) shown.push(current);
    const width = byId("name-column").clientWidth - 34;
    this.body.replaceChildren(...shown.map((frame) => this.row(view, frame, width)));
    byId("by-self").setAttribute("aria-pressed", String(!state.byTotal));
    byId("by-total").setAttribute("aria-pressed", String(state.byTotal));
    byId("table-end").replaceChildren(...this.ending(view, shown.length));
    const selected = this.body.querySelector(".selected");
    if (moved && selected) reveal(byId("table-box"), selected);
  }

  /**
   * @param {View} view
   * @param {number} frame
   * @param {number} width Of its name.
   */
  row(view, frame, width) {
    const { profile, figures, current } = view;
    const kind = profile.frames.kinds[frame];
    const self = element("td", "number self", percent(figures.self[frame], figures.total));
    self.style.setProperty("--share", percent(figures.self[frame], figures.total));
    const mark = swatch(kindColour(kind));
    mark.title = profile.kinds[kind];
    const place = placeOf(view, frame);
    const where = element("td", "where", baseName(place));
    where.title = place;
    const row = element("tr", frame === current ? "selected" : "",
      self,
      element("td", "number", percent(figures.totals[frame], figures.total)),
      element("td", "function", mark, functionLink(this.store, profile, frame, "table", width)),
      where);
    row.dataset.frame = String(frame);
    row.addEventListener("click", () => this.store.go({ selected: frame }));
    return row;
  }

  /**
   * @param {View} view
   * @param {number} shown
   */
  ending({ order, state, figures, profile }, shown) {
    if (profile.total === 0) return ["The recording has no samples."];
    if (figures.total === 0) return ["No sample passes the filters."];
    if (order.length === 0 && state.search) return ["No function matches the search."];
    if (order.length === 0) return ["None of these samples has a function of the program."];
    if (shown === order.length) return [counted(shown, "function")];
    const more = button("more", () => this.store.go({ rows: 4 * state.rows }), "Show more");
    return [`The first ${shown.toLocaleString("en")} of ${counted(order.length, "function")}. `, more];
  }
}

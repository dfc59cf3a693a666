// The search, the toggles, and the list of the filters that are on.

import { button, byId, hasModifier, inputById } from "./dom.js";
import { amount, counted, duration, percent } from "./format.js";
import { isFiltered, NO_FILTER } from "./state.js";
import { processName, threadName } from "./threads.js";

/** Each is the id of a checkbox too. */
const TOGGLES = /** @type {const} */ (["up", "runtime", "byTier", "programOnly"]);

export class Controls {
  /** @param {import("./state.js").Store} store */
  constructor(store) {
    this.store = store;
    /** @type {View | null} */
    this.view = null;
    for (const key of TOGGLES) {
      inputById(key).addEventListener("change", () => store.go({ [key]: inputById(key).checked }));
    }
    const search = inputById("search");
    search.addEventListener("input", () => {
      store.go({ search: search.value, selected: -1 }, store.state.search !== "" && search.value !== "");
    });
    search.addEventListener("keydown", (event) => event.key === "Enter" && this.step(event.shiftKey ? -1 : 1));
    byId("next").addEventListener("click", () => this.step(1));
    byId("previous").addEventListener("click", () => this.step(-1));
    addEventListener("keydown", (event) => {
      if (event.target === search || hasModifier(event)) return;
      if (event.key === "Escape") this.widen();
      if (event.key !== "/") return;
      event.preventDefault();
      search.focus();
      search.select();
    });
  }

  /** @param {number} by */
  step(by) {
    if (!this.view?.matches || this.view.order.length === 0) return;
    const { order, current } = this.view;
    this.store.go({ selected: order[(order.indexOf(current) + by + order.length) % order.length] });
  }

  /** Takes off the last zoom, or else the focus, or else all filters. */
  widen() {
    const { zooms, focus } = this.store.state;
    if (zooms.length > 0) this.store.go({ zooms: zooms.slice(0, -1) });
    else this.store.go(focus >= 0 ? { focus: -1 } : NO_FILTER);
  }

  /** @param {View} view */
  draw(view) {
    const { profile, figures, state, matches, order, current } = (this.view = view);
    for (const key of TOGGLES) inputById(key).checked = state[key];
    if (inputById("search").value !== state.search) inputById("search").value = state.search;
    byId("next").hidden = byId("previous").hidden = !matches || order.length < 2;
    const which = order.includes(current) && order.length > 1 ? `${order.indexOf(current) + 1} of ` : "";
    byId("matched").textContent = matches
      ? `${which}${counted(order.length, "match", "matches")}, total ${percent(matches.total, figures.total)}`
      : "";
    const part = `${amount(profile, figures.total)}, ${percent(figures.total, profile.total)} of the recording`;
    byId("selection").textContent = isFiltered(state) ? `Shares are of ${part}` : "";
    byId("filters").replaceChildren(...this.filters(view).map(([label, change], i) => {
      const chip = button(`filter ${i}`, () => this.store.go(change), label);
      chip.title = `Remove this filter: ${label}`;
      return chip;
    }));
  }

  /**
   * Returns the label of each filter that is on, and the change that takes it off.
   * @param {View} view
   */
  filters({ profile, state }) {
    const { labels } = profile.frames;
    /** @type {[string, Partial<State>][]} */
    const on = [];
    if (state.from >= 0 || state.to >= 0) {
      const end = state.to < 0 ? "the end" : duration(state.to);
      on.push([`${duration(Math.max(0, state.from))} to ${end}`, { from: -1, to: -1 }]);
    }
    if (state.process >= 0) on.push([`process: ${processName(profile, state.process)}`, { process: -1 }]);
    if (state.thread >= 0) on.push([`thread: ${threadName(profile, state.thread)}`, { thread: -1 }]);
    if (state.kind >= 0) on.push([profile.kinds[state.kind], { kind: -1 }]);
    if (state.tier >= 0) on.push([`tier: ${profile.tiers[state.tier]}`, { tier: -1 }]);
    if (state.focus >= 0) on.push([`focus: ${labels[state.focus]}`, { focus: -1 }]);
    state.zooms.forEach(({ frames }, i) => {
      on.push([`zoom: ${labels[frames[frames.length - 1]]}`, { zooms: state.zooms.toSpliced(i, 1) }]);
    });
    return on;
  }
}

// Starts the page, and draws all of it from the state.

import { Compiled } from "./compiled.js";
import { Controls } from "./controls.js";
import { drawDetail } from "./detail.js";
import { byId } from "./dom.js";
import { adoptHelpers, figuresOf } from "./figures.js";
import { Flame } from "./flame.js";
import { LIBRARY, PROGRAM, readProfile } from "./profile.js";
import { matchesOf, neighboursOf } from "./queries.js";
import { filterOf, isFiltered, NO_FILTER, Store } from "./state.js";
import { Strip } from "./strip.js";
import { Table } from "./table.js";
import { drawThreads } from "./threads.js";

/**
 * Keeps the last result of some work, for as long as its key stays the same.
 * @template T
 */
class Memo {
  /** @type {{key: string, value: T} | null} */
  last = null;

  /**
   * @param {string} key
   * @param {() => T} work
   */
  get(key, work) {
    if (this.last?.key !== key) this.last = { key, value: work() };
    return this.last.value;
  }
}

/**
 * Returns the functions of the table, in order, and those that match the search.
 * @param {Profile} profile
 * @param {State} state
 * @param {Figures} figures
 */
function listFunctions(profile, state, figures) {
  const { self, totals } = figures;
  const { kinds } = profile.frames;
  const allowed = (/** @type {number} */ f) => totals[f] > 0 && (!state.programOnly || kinds[f] === PROGRAM);
  const matches = state.search.trim() ? matchesOf(profile, state, figures, allowed) : null;
  const order = [...kinds.keys()].filter((f) => (matches ? matches.has[f] : allowed(f)));
  const [first, second] = state.byTotal ? [totals, self] : [self, totals];
  order.sort((a, b) => first[b] - first[a] || second[b] - second[a] || a - b);
  const hottest = (/** @type {number} */ kind) => order.find((f) => kinds[f] === kind);
  const opening = (matches ? undefined : (hottest(PROGRAM) ?? hottest(LIBRARY))) ?? order[0] ?? -1;
  return { matches, order, opening };
}

class Page {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.store = new Store(profile, () => this.draw());
    this.controls = new Controls(this.store);
    this.strip = new Strip(this.store);
    this.flame = new Flame(this.store);
    this.table = new Table(this.store);
    this.compiled = new Compiled(this.store);
    /** @type {Memo<Figures>} */
    this.figures = new Memo();
    /** @type {Memo<ReturnType<typeof listFunctions>>} */
    this.list = new Memo();
    /** @type {Memo<ReturnType<typeof neighboursOf>>} */
    this.neighbours = new Memo();
    this.whole = figuresOf(profile, NO_FILTER);
    adoptHelpers(profile, this.whole);
  }

  draw() {
    const { profile, store, store: { state } } = this;
    const filter = JSON.stringify(filterOf(state));
    const figures = this.figures.get(filter, () => (isFiltered(state) ? figuresOf(profile, state) : this.whole));
    const listKey = JSON.stringify([filter, state.search, state.programOnly, state.byTotal]);
    const { matches, order, opening } = this.list.get(listKey, () => listFunctions(profile, state, figures));
    const current = state.selected >= 0 ? state.selected : opening;
    const neighbours = this.neighbours.get(`${filter} ${current} ${state.runtime}`,
      () => neighboursOf(profile, figures.sums, current, state.runtime));
    const view = { profile, state, figures, matches, order, current };

    const focused = document.activeElement instanceof HTMLElement ? document.activeElement.dataset.key : undefined;
    this.controls.draw(view);
    this.strip.draw(view);
    drawThreads(store, view);
    drawDetail(store, view, neighbours);
    this.compiled.draw(view);
    this.table.draw(view);
    this.flame.draw(view, state.selected >= 0 || matches ? neighbours.path : -1);
    if (!focused) return;
    // A link to a caller is gone once it is followed, so the function's own view takes the focus.
    const heir = document.querySelector(`[data-key="${focused}"]`) ?? byId("detail");
    if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
  }
}

async function start() {
  await Promise.resolve(); // The modules that follow this one in the page load first.
  const page = new Page(await readProfile(byId("data").textContent ?? "", byId("numbers").textContent ?? ""));
  page.draw();
  addEventListener("resize", () => page.draw());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => page.draw());
  document.body.removeAttribute("aria-busy");
}

void start();

// The view of compilations, over the rest of the page: the run's history, and one function's code.

import { annotated } from "./annotated.js";
import { button, byId, element } from "./dom.js";
import { counted, duration } from "./format.js";

/** @typedef {import("./state.js").Store} Store */

export class Compiled {
  /** @param {Store} store */
  constructor(store) {
    this.store = store;
    /** @type {Code | null} */
    this.code = JSON.parse(byId("code").textContent ?? "null");
    this.box = /** @type {HTMLDialogElement} */ (byId("compiled"));
    this.box.addEventListener("cancel", (event) => {
      event.preventDefault();
      this.close();
    });
    this.box.addEventListener("keydown", (event) => event.stopPropagation());
    byId("history").hidden = !this.code;
    byId("history").addEventListener("click", () => store.go({ history: true }));
  }

  close() {
    this.store.go({ history: false, code: -1, left: -1, right: -1 });
  }

  /** @param {number} code */
  show(code) {
    this.store.go({ history: false, code, left: -1, right: -1 });
  }

  /** @param {View} view */
  draw({ profile, state, current }) {
    const functions = this.code?.functions ?? [];
    const label = profile.frames.labels[current] ?? "";
    const inlines = (/** @type {Annotated} */ listing) => listing.views.some((view) => view.lines.some(
      ({ inlined, samples }) => samples && inlined && (label === inlined || label.startsWith(`${inlined} `))));
    const own = functions.findIndex(({ frame, listings }) => frame === current && Object.keys(listings).length > 0);
    const host = functions.findIndex(({ listings }) => Object.values(listings).some(inlines));
    const target = [own, host, functions.findIndex(({ frame }) => frame === current)].find((i) => i >= 0);
    if (current >= 0 && target !== undefined) {
      const open = button("code", () => this.show(target), "Machine code");
      open.title = "Its compilations, with their source, IR and instructions";
      byId("detail-title").append(open);
    }

    const shown = functions[state.code];
    if (!this.code || !(shown || state.history)) {
      this.box.close();
      return;
    }
    const title = element("h2", "name", shown ? `${shown.name} ${shown.place ?? ""}` : "What was compiled");
    this.box.replaceChildren(
      element("div", "toolbar", title, element("span", "dim", "Of the whole run; no filter applies"),
        button("close", () => this.close(), "Close")),
      ...(shown ? this.compilationsOf(shown, state) : this.historyOf(this.code)));
    if (!this.box.open) this.box.showModal();
    for (const pane of this.box.querySelectorAll(".pane")) {
      const hottest = pane.querySelector(".peak");
      if (hottest instanceof HTMLElement) pane.scrollTop = hottest.offsetTop - pane.clientHeight / 2;
    }
  }

  /** @param {Code} code */
  historyOf({ history, functions }) {
    const list = (/** @type {string} */ title, /** @type {CompiledEntry[]} */ entries) => tableOf(
      title, ["Function", "Where", "Samples", "Compilations"], entries.map(({ name, place = "", samples, compilations }) => {
        const index = functions.findIndex((f) => f.name === name && (f.place ?? "") === place);
        const counts = [...new Set(compilations.map(({ tier }) => tier))].map(
          (tier) => `${tier} ×${compilations.filter((c) => c.tier === tier).length}`);
        return [index < 0 ? name : button(`${title} ${index}`, () => this.show(index), name), place, samples, counts.join(", ")];
      }));
    return [element("div", "pane",
      ...list("Compiled again and again", history.recompiled),
      ...list("Hot, and never out of a low tier", history.stuck),
      ...tableOf("Events", ["Count", "Event"], history.events.slice(0, 50).map(({ count, text }) => [count, text])),
      ...tableOf("Code by tier", ["Tier", "Compilations", "Bytes", "Samples"],
        history.tiers.map(({ tier, compilations, bytes, samples }) => [tier, compilations, bytes, samples])),
      ...list("Hottest", functions.filter(({ samples }) => samples > 0).slice(0, 50)))];
  }

  /**
   * @param {CompiledFunction} shown
   * @param {State} state
   */
  compilationsOf({ name, compilations, listings }, state) {
    const [hottest] = compilations.filter((c) => listings[c.number]).toSorted((a, b) => b.samples - a.samples);
    const left = listings[state.left] ? state.left : (hottest?.number ?? -1);
    const choose = (/** @type {"left" | "right"} */ side, /** @type {number} */ number, /** @type {string} */ text) => {
      const chosen = number === (side === "left" ? left : state.right);
      const made = button(`${side} ${number}`, () => this.store.go({ [side]: chosen ? -1 : number }), text);
      made.setAttribute("aria-pressed", String(chosen));
      return listings[number] ? made : "";
    };
    const rows = compilations.map((c) => [
      c.number, c.tier, duration(c.time_ns / 1e6), c.lifetime_ns ? duration(c.lifetime_ns / 1e6) : "to the end", c.size,
      c.samples, choose("left", c.number, "Show"), choose("right", c.number, "Beside"), remarksOf(c)]);
    const sides = [listings[left], listings[state.right]].filter(Boolean).map(annotated);
    return [
      element("div", "compilations", ...tableOf(counted(rows.length, "compilation"),
        ["#", "Tier", "At", "Lived", "Bytes", "Samples", "", "", ""], rows)),
      sides.length > 0 ? element("div", "sides", ...sides)
        : element("p", "dim", `The page has the code of the hottest compilations only. Run: perfspewd annotate DIR ${name}`),
    ];
  }
}

/** @param {OneCompilation} compilation */
function remarksOf({ took_ns: took, patches, events = [], reason }) {
  return [
    took && `took ${duration(took / 1e6)}`, patches && counted(patches, "patch", "patches"),
    ...events.slice(0, 3).map(({ text }) => text), reason && `ended: ${reason}`,
  ].filter(Boolean).join("; ");
}

/**
 * @param {string} title
 * @param {string[]} columns
 * @param {(Node | string | number)[][]} rows
 */
function tableOf(title, columns, rows) {
  if (rows.length === 0) return [];
  const cell = (/** @type {Node | string | number} */ value) => (typeof value === "number"
    ? element("td", "number", value.toLocaleString("en")) : element("td", "", value));
  const heads = columns.map((column, i) => element("th", typeof rows[0][i] === "number" ? "number" : "", column));
  return [element("h3", "", title),
    element("table", "facts", element("tr", "", ...heads), ...rows.map((row) => element("tr", "", ...row.map(cell))))];
}

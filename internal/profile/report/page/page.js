
/**
 * @typedef {{name: string, self: number}} Tier
 * @typedef {{kind: string, text: string}} Note
 * @typedef {{line: number, text: string, self?: number, total?: number, notes?: Note[]}} Row
 * @typedef {{file: string, missing?: boolean, rows: Row[]}} Listing
 * @typedef {{name: string, place?: string, self: number, total: number, tiers?: Tier[], listings?: Listing[], notes?: Note[]}} Func
 */

const TABLE_ROWS = 200;
const JIT_COLOURS = 8;

/** @param {string} id */
const byId = id => document.getElementById(id);

/** @type {{total: number, millis: number, tiers: Tier[], functions: Func[], flame: Stacks}} */
const data = JSON.parse(byId("data").textContent);
const frames = data.flame.frames;

/** The functions that the JIT compiled from the program, as opposed to the runtime's. */
const program = new Set(frames.filter(f => f.tier && !f.runtime).map(f => data.functions[f.function]));

const state = {
  query: "",
  tier: "",
  /** @type {"self"|"total"} */
  order: "self",
  /** @type {Func|undefined} */
  selected: data.functions.find(f => program.has(f)) ?? data.functions[0],
  /** @type {?boolean[]} by frame id, while there is a query or a tier */
  matches: null,
  /** @type {Map<string, string>} */
  fills: new Map(),
};

/**
 * Strings become text nodes: nothing on this page is parsed as HTML.
 * @param {string} tag @param {string} className @param {...(Node|string)} children
 */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/** @param {number} weight */
const percent = weight => `${(100 * weight / (data.total || 1)).toFixed(1)}%`;

/** @param {number} weight */
function amount(weight) {
  const millis = weight * data.millis;
  if (!data.millis) return `${percent(weight)} (${Math.round(weight)} samples)`;
  return `${percent(weight)} (${millis < 1000 ? `${millis.toFixed(millis < 10 ? 1 : 0)} ms` : `${(millis / 1000).toFixed(2)} s`})`;
}

/** @type {Map<string|undefined, string>} each tier's CSS variable */
const colours = new Map([[undefined, "--thread"], ["native", "--native"], ["kernel", "--kernel"], ["unnamed", "--unnamed"]]);
const fixedColours = colours.size;
for (const tier of [...data.tiers.map(t => t.name), ...frames.map(f => f.tier)]) {
  if (!colours.has(tier)) colours.set(tier, `--jit${(colours.size - fixedColours) % JIT_COLOURS}`);
}

/** @type {Map<Func, string>} for callers that have no time of their own */
const callerTiers = new Map(frames.map(f => [data.functions[f.function], f.tier]));

/** @param {string} tier */
function swatch(tier) {
  const node = element("span", "swatch");
  node.style.background = `var(${colours.get(tier)})`;
  node.title = tier;
  return node;
}

/** @param {number} id */
const frameLabel = id => id < 0 ? "all" : frames[id].label ?? data.functions[frames[id].function].name;

const graph = new FlameGraph(byId("flame"), id => ({
  fill: state.fills.get(frames[id]?.tier),
  alpha: state.matches && !state.matches[id] ? 0.16 : frames[id]?.inlined ? 0.62 : 1,
  label: frameLabel(id),
}));

function readTheme() {
  const style = getComputedStyle(document.body);
  for (const [tier, variable] of colours) state.fills.set(tier, style.getPropertyValue(variable));
}

/** Keeps the threads, the program's frames, and what the innermost of those calls. @param {number[]} path */
function withoutRuntimeCallers(path) {
  const last = path.findLastIndex(id => frames[id].tier && !frames[id].runtime);
  return path.filter((id, i) => i > last || !frames[id].runtime);
}

function showGraph() {
  const hide = !byId("runtime-callers").checked;
  const inverted = byId("inverted").checked;
  graph.show(new CallTree(data.flame, !hide && !inverted ? null : path => {
    if (hide) path = withoutRuntimeCallers(path);
    return inverted ? path.toReversed() : path;
  }));
  showStatus();
  applyFilter();
}

/** @param {number} node */
function zoom(node) {
  graph.zoom(node);
  showStatus();
}

function showStatus() {
  const {tree, focus} = graph;
  byId("reset").disabled = focus === 0;
  byId("status").textContent = focus === 0
    ? "Click a frame to zoom in and see its source; Esc zooms out. Paler frames are inlined."
    : `Zoomed to ${frameLabel(tree.frame[focus])}: ${amount(tree.total[focus])}`;
}

/** @param {...(string|undefined)} texts */
const matchesQuery = (...texts) => texts.some(text => text?.toLowerCase().includes(state.query));

function applyFilter() {
  const found = data.functions.map(f => matchesQuery(f.name, f.place));
  const matches = frames.map(f => (found[f.function] ?? matchesQuery(f.label)) && (!state.tier || f.tier === state.tier));
  state.matches = state.query || state.tier ? matches : null;
  byId("matched").textContent = state.matches ? `In ${percent(graph.tree.weightOf(matches))} of samples` : "";
  for (const button of byId("tiers").children) button.ariaPressed = button.value === state.tier;
  graph.draw();
  showTable();
}

function showTable() {
  const matched = state.matches && new Set(frames.filter((_, id) => state.matches[id]).map(f => f.function));
  const all = !byId("program-only").checked;
  const functions = data.functions.filter((f, i) => (all || program.has(f)) && (matched?.has(i) ?? true)).sort((a, b) => b[state.order] - a[state.order]);
  const largest = functions[0]?.[state.order] || 1;
  byId("functions").tBodies[0].replaceChildren(...functions.slice(0, TABLE_ROWS).map(f => {
    const name = element("td", "name", swatch(f.tiers?.[0].name ?? callerTiers.get(f)), f.name);
    const cells = {self: element("td", "number", percent(f.self)), total: element("td", "number", percent(f.total))};
    const row = element("tr", f === state.selected ? "selected" : "", cells.self, cells.total, name, element("td", "where", f.place ?? ""));
    cells[state.order].style.background = `linear-gradient(to left, rgb(var(--heat) / .25) ${100 * f[state.order] / largest}%, transparent 0)`;
    name.title = f.name;
    row.tabIndex = 0;
    row.onclick = () => select(f, row);
    row.onkeydown = event => event.key === "Enter" && select(f, row);
    return row;
  }));
  for (const order of ["self", "total"]) byId(`by-${order}`).ariaPressed = order === state.order;
}

/** @param {Func} f @param {HTMLElement} [row] */
function select(f, row) {
  state.selected = f;
  document.querySelector(".selected")?.classList.remove("selected");
  if (row) row.className = "selected";
  else showTable();
  showDetail();
}

/** @param {Note[]} [notes] */
const noteElements = (notes = []) => notes.map(n => element("div", "note", element("b", "", n.kind.replaceAll("_", " ")), " ", n.text));

function showDetail() {
  const f = state.selected;
  const detail = byId("detail");
  if (!f) return;
  const tiers = (f.tiers ?? []).map(t => element("span", "tier", swatch(t.name), `${t.name} ${percent(t.self)}`));
  detail.replaceChildren(
    element("h2", "", f.name),
    element("p", "dim", element("span", "tier", `Self ${amount(f.self)}`), " ", element("span", "tier", `Total ${amount(f.total)}`), ...tiers.flatMap(t => [" ", t])),
    ...noteElements(f.notes),
    ...(f.listings?.flatMap(listing => listingElements(listing, f)) ??
      [element("p", "file dim", "No lines: the code came without debug information, or has too few samples to be listed.")]));
  const hottest = [...detail.querySelectorAll("[data-total]")].reduce((a, b) => +b.dataset.total > +a?.dataset.total || !a ? b : a, null);
  const bottom = hottest ? hottest.getBoundingClientRect().bottom - detail.getBoundingClientRect().top + detail.scrollTop : 0;
  detail.scrollTop = bottom > detail.clientHeight ? bottom - detail.clientHeight / 2 : 0;
}

/** @param {Listing} listing @param {Func} f */
function listingElements({file, missing, rows}, f) {
  const table = element("table", "listing", element("tr", "", ...["Self", "Total", "Line", ""].map(title => element("th", "", title))));
  rows.forEach(({line, text, self, total, notes}, i) => {
    const row = table.appendChild(element("tr", i > 0 && rows[i - 1].line < line - 1 ? "gap" : "",
      element("td", "", self ? percent(self) : ""), element("td", "dim", total ? percent(total) : ""),
      element("td", "dim", `${line}`), element("td", "code", text, ...noteElements(notes))));
    if (!total) return;
    row.dataset.total = total;
    row.style.background = `rgb(var(--heat) / ${0.05 + 0.5 * total / f.total})`;
  });
  return [element("p", "file dim", file, missing ? " (not found when the profile was recorded)" : ""), table];
}

function showTiers() {
  for (const {name, self} of data.tiers) {
    const segment = byId("tier-bar").appendChild(element("div", ""));
    segment.style.cssText = `flex: ${self}; background: var(${colours.get(name)})`;
    segment.title = `${name} ${amount(self)}`;
    const button = byId("tiers").appendChild(element("button", "", swatch(name), `${name} `, element("span", "dim", percent(self))));
    button.value = name;
    button.onclick = () => {
      state.tier = state.tier === name ? "" : name;
      applyFilter();
    };
  }
}

/** @param {MouseEvent} event */
function showTooltip(event) {
  const node = graph.nodeAt(event);
  const tooltip = byId("tooltip");
  tooltip.hidden = node === undefined;
  if (tooltip.hidden) return;
  const id = graph.tree.frame[node];
  const facts = [amount(graph.tree.total[node]), frames[id]?.tier, frames[id]?.inlined && "inlined", data.functions[frames[id]?.function]?.place];
  tooltip.replaceChildren(element("div", "name", frameLabel(id)), element("div", "dim", facts.filter(Boolean).join(" · ")));
  tooltip.style.left = "0";
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 20))}px`;
  tooltip.style.top = `${event.clientY + 16}px`;
}

byId("flame").onmousemove = showTooltip;
byId("flame").onmouseleave = () => byId("tooltip").hidden = true;
byId("flame").onclick = event => {
  const node = graph.nodeAt(event);
  if (node === undefined) return;
  zoom(node);
  const f = data.functions[frames[graph.tree.frame[node]]?.function];
  if (f) select(f);
};
byId("reset").onclick = () => zoom(0);
byId("runtime-callers").onchange = byId("inverted").onchange = showGraph;
byId("program-only").onchange = showTable;
byId("search").oninput = event => {
  state.query = event.target.value.trim().toLowerCase();
  applyFilter();
};
for (const order of ["self", "total"]) {
  byId(`by-${order}`).onclick = () => {
    state.order = order;
    showTable();
  };
}
document.onkeydown = event => {
  if (event.key === "Escape") zoom(0);
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  }
};
matchMedia("(prefers-color-scheme: dark)").onchange = () => {
  readTheme();
  graph.draw();
};

readTheme();
showTiers();
showGraph();
showDetail();

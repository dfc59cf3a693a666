// One compilation's source, IR, graph and instructions. Choosing a line of one marks its lines in the others.

import { element } from "./dom.js";
import { percent } from "./format.js";

/** @param {Annotated} listing */
export function annotated({ symbol, samples: total, views, instructions, passes = [] }) {
  const side = element("section", "side", element("h3", "", symbol));
  /** @type {(cells: string[], samples: number | undefined, wanted: (i: number) => boolean) => HTMLElement} */
  const rowOf = (cells, samples, wanted) => {
    const row = element("tr", "", element("td", "", samples ? percent(samples, total) : ""),
      ...cells.map((text, i) => element("td", i < cells.length - 1 ? "dim" : "", text)));
    row.dataset.samples = String(samples ?? 0);
    if (samples) row.style.background = `rgb(var(--heat) / ${0.08 + 0.6 * (samples / total)})`;
    row.tabIndex = -1;
    row.addEventListener("focus", () => link(wanted, row));
    return row;
  };
  const codeRows = instructions.map(({ offset, text, samples }, at) => rowOf([offset.toString(16), text], samples, (i) => i === at));
  const viewRows = views.map(({ lines }, v) => lines.map(({ place = "", inlined, text, samples }, line) => rowOf(
    [inlined ? `${place} in ${inlined}` : place, text], samples, (i) => instructions[i].lines[v] === line)));

  /** @type {(wanted: (i: number) => boolean, origin: HTMLElement) => void} */
  function link(wanted, origin) {
    for (const row of side.querySelectorAll(".linked")) row.classList.remove("linked");
    instructions.forEach(({ lines }, i) => {
      if (!wanted(i)) return;
      for (const row of [codeRows[i], ...lines.map((line, v) => viewRows[v][line])]) row?.classList.add("linked");
    });
    for (const pane of side.querySelectorAll(".pane")) {
      if (!pane.contains(origin)) pane.querySelector(".linked")?.scrollIntoView({ block: "nearest" });
    }
  }

  side.append(element("div", "panes",
    ...views.map(({ name }, v) => paneOf(name, viewRows[v])),
    ...(passes.length > 0 ? [passesOf(passes, total)] : []),
    paneOf("machine code", codeRows)));
  return side;
}

/**
 * @param {string} title
 * @param {HTMLElement[]} rows
 */
function paneOf(title, rows) {
  const [peak] = rows.toSorted((a, b) => Number(b.dataset.samples) - Number(a.dataset.samples));
  if (peak) {
    peak.classList.add("peak");
    peak.tabIndex = 0;
  }
  const pane = element("div", "pane", element("h4", "", title), element("table", "listing", ...rows));
  pane.addEventListener("keydown", (event) => {
    const next = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
    const row = next && Reflect.get(document.activeElement ?? {}, next);
    if (!(row instanceof HTMLElement)) return;
    event.preventDefault();
    row.focus();
  });
  return pane;
}

/**
 * The blocks of a graph after one pass, with the pass that first had each instruction.
 * @param {GraphPass[]} passes
 * @param {number} total
 */
function passesOf(passes, total) {
  const chooser = element("select", "", ...passes.map(({ name }) => element("option", "", name)));
  chooser.setAttribute("aria-label", "Pass");
  const table = element("table", "listing");
  const draw = () => table.replaceChildren(...passes[chooser.selectedIndex].blocks.flatMap(({ id, successors, nodes }) => [
    element("tr", "gap", element("td", ""), element("td", ""),
      element("td", "", element("b", "", `block ${id}`), successors ? ` → ${successors.join(", ")}` : "")),
    ...nodes.map((node) => element("tr", "", element("td", "", node.samples ? percent(node.samples, total) : ""),
      element("td", "dim", `#${node.id}`),
      element("td", "", node.text, element("span", "dim", `  since ${passes[node.since].name}`)))),
  ]));
  chooser.selectedIndex = passes.length - 1;
  chooser.addEventListener("change", draw);
  draw();
  return element("div", "pane passes", element("h4", "", "after ", chooser), table);
}

// A function's source or IR, with the time of each line. Other views of its code belong beside this one.

import { element } from "./dom.js";
import { splitSelf } from "./queries.js";
import { percent } from "./format.js";
import { isFiltered } from "./state.js";

/** @param {View} view */
export function listingsOf(view) {
  const { profile, current } = view;
  const { listings = [], notes = [] } = profile.details.find((detail) => detail.frame === current) ?? {};
  const made = [...notes.map(noteOf), ...listings.flatMap((listing) => listingOf(view, listing))];
  if (listings.length === 0 && profile.files[profile.frames.files[current]]) {
    const sampled = profile.charges.some((charge) => charge.frame === current && charge.line > 0);
    made.push(element("p", "dim", sampled ? "Only the hottest functions have their lines here." : "It has no lines."));
  }
  // The hottest line has most time of its own, or else most with what it calls.
  const rows = made.flatMap((part) => [...part.querySelectorAll("tr")]);
  const [hottest] = rows.map((row) => ({ row, self: Number(row.dataset.self), total: Number(row.dataset.total) }))
    .filter(({ self, total }) => self + total > 0)
    .sort((a, b) => b.self - a.self || b.total - a.total);
  hottest?.row.classList.add("hottest");
  return made;
}

/** @param {Note} note */
function noteOf({ kind, text }) {
  return element("p", "note", element("b", "", kind), ` ${text}`);
}

/**
 * @param {View} view
 * @param {Listing} listing
 */
function listingOf(view, { file, missing, rows }) {
  const { profile, figures, state, current } = view;
  const selves = new Map(splitSelf(view, (charge) => (charge.file === file && charge.line > 0 ? charge.line : -1)));
  const [most] = selves.values();
  // Stacks are merged by function, so the time under a line is known only for the whole recording.
  const whole = !isFiltered(state);
  const indent = Math.min(...rows.map(({ text }) => (text.trim() ? text.search(/\S/) : Infinity)));
  const body = rows.map(({ line, text, total = 0, notes = [] }, i) => {
    const self = selves.get(line) ?? 0;
    const row = element("tr", i > 0 && rows[i - 1].line < line - 1 ? "gap" : "",
      element("td", "", self > 0 ? percent(self, figures.total) : ""),
      ...(whole ? [element("td", "dim", total > 0 ? percent(total, figures.total) : "")] : []),
      element("td", "dim line", String(line)),
      element("td", "code", text.slice(indent), ...notes.map(noteOf)));
    Object.assign(row.dataset, { self, total });
    const heat = 0.45 * (self / most || 0) + (whole ? 0.15 * (total / figures.totals[current]) : 0);
    if (heat > 0) row.style.background = `rgb(var(--heat) / ${0.05 + 0.75 * heat})`;
    return row;
  });
  const titles = ["Self", ...(whole ? ["Total"] : []), "Line", ""].map((title) => element("th", "", title));
  let remark = rows.some((row) => row.total) ? "" : " · its samples have no true lines";
  const [[, lineless] = [0, 0]] = splitSelf(view, (charge) => (charge.line > 0 ? -1 : 0));
  if (lineless > 0) remark ||= ` · ${percent(lineless, figures.total)} is in code without lines`;
  if (missing) remark = profile.noSources ? " · recorded with --no-sources" : " · not in the bundle; try --source";
  return [
    element("p", "file", profile.files[file], element("span", "dim", remark)),
    element("table", "listing", element("tr", "", ...titles), ...body),
  ];
}

// One function: its figures, its listings, and its callers, callees and helpers.

import { button, byId, element, functionLink, reveal, swatch } from "./dom.js";
import { splitSelf } from "./queries.js";
import { baseName, counted, kindColour, percent, placeOf, share, tierColour } from "./format.js";
import { listingsOf } from "./listing.js";

/** @typedef {import("./state.js").Store} Store */

const MOST_NEIGHBOURS = 50;

/**
 * @param {Store} store
 * @param {View} view
 * @param {{callers: [number, number][], callees: [number, number][]}} neighbours
 */
export function drawDetail(store, view, { callers, callees }) {
  const { profile, figures, state, current } = view;
  byId("detail").hidden = current < 0;
  if (current < 0) return;
  const width = byId("detail").clientWidth / 2 - 78;
  const kind = profile.frames.kinds[current];
  const focus = button("focus", () => store.go({ focus: current, selected: current }), "Focus");
  focus.title = "Keep only the samples under this function, and merge all its frames in the graph";
  focus.disabled = state.focus === current || callers.length === 0;
  byId("detail-title").replaceChildren(element("h2", "name", profile.frames.labels[current]), focus);
  const place = element("span", "dim", baseName(placeOf(view, current)));
  place.title = placeOf(view, current);
  byId("detail-figures").replaceChildren(
    element("span", "", "Self ", element("b", "", share(view, figures.self[current]))),
    element("span", "", "Total ", element("b", "", share(view, figures.totals[current]))),
    element("span", "", swatch(kindColour(kind)), profile.kinds[kind]),
    place,
  );
  byId("detail-tiers").replaceChildren(...tiersOf(view));

  const box = byId("listings");
  box.replaceChildren(...listingsOf(view));
  const hottest = box.querySelector(".hottest");
  box.scrollTop = 0;
  const helpers = splitSelf(view, (charge) => charge.helper);
  byId("neighbours").replaceChildren(
    neighbourList(store, view, "Callers", callers, width),
    neighbourList(store, view, "Callees", callees.filter(([f]) => !helpers.some(([h]) => h === f)), width),
    ...(helpers.length > 0 ? [neighbourList(store, view, "Helpers in self", helpers, width)] : []),
  );
  if (hottest) reveal(box, hottest);
}

/**
 * The tiers of the function's own time, and how often it was compiled.
 * @param {View} view
 */
function tiersOf(view) {
  const { profile, figures, current } = view;
  const parts = splitSelf(view, (charge) => charge.tier).map(([tier, time]) => element("span", "",
    swatch(tierColour(profile, tier)), `${profile.tiers[tier]} `, element("b", "", percent(time, figures.total))));
  const compilations = profile.compilations.filter((compilation) => compilation.frame === current);
  const counts = profile.tiers.flatMap((name, tier) => {
    const count = compilations.filter((compilation) => compilation.tier === tier).length;
    return count > 0 ? [`${name} ×${count}`] : [];
  });
  return counts.length > 0 ? [...parts, element("span", "dim", `▲ sampled compilations: ${counts.join(", ")}`)] : parts;
}

/**
 * @param {Store} store
 * @param {View} view
 * @param {string} title
 * @param {[number, number][]} parts
 * @param {number} width Of a name.
 */
function neighbourList(store, { profile, figures }, title, parts, width) {
  const items = parts.slice(0, MOST_NEIGHBOURS).map(([frame, time]) => element("li", "",
    element("b", "", percent(time, figures.total)), functionLink(store, profile, frame, title, width)));
  const more = parts.length - MOST_NEIGHBOURS;
  if (more > 0) items.push(element("li", "dim", `and ${counted(more, "smaller one")}`));
  if (parts.length === 0) items.push(element("li", "dim", "none"));
  const section = element("section", "", element("h3", "", title), element("ul", "", ...items));
  section.setAttribute("aria-label", title);
  return section;
}

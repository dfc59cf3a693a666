"use strict";

/** @typedef {{name: string, depth: number, time: [number, number], parent?: Box, children: Box[]}} Box */

const rowHeight = 19;
const element = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const byBase = /** @type {HTMLInputElement} */ (element("by-base"));

/** @type {{unit: string, boxes: Box[]}} */
const { unit, boxes } = JSON.parse(element("data").textContent ?? "");
/** @type {Box[]} */
const ancestors = [];
for (const box of boxes) {
  box.children = [];
  box.parent = ancestors[box.depth - 1];
  box.parent?.children.push(box);
  ancestors[box.depth] = box;
}
let zoomed = boxes[0];

/** @param {Box} box */
function describe({ name, time: [was, is] }) {
  const change = was === 0 ? "new" : is === 0 ? "gone" : `${is > was ? "+" : ""}${(100 * (is / was - 1)).toFixed(1)}%`;
  return `${name}: ${was.toFixed(1)} ${unit} to ${is.toFixed(1)} ${unit} (${change})`;
}

/** A change is as strong as its part of the box, and pale if it is a small part of the job. @param {Box} box */
function colour({ time: [was, is] }) {
  const size = Math.abs(is - was);
  const strength = Math.sqrt(size / Math.max(was, is)) * Math.min(1, (50 * size) / Math.max(...boxes[0].time)) || 0;
  return `color-mix(in srgb, var(${is > was ? "--grew" : "--shrank"}) ${100 * strength}%, var(--edge))`;
}

/** @param {Box} box @param {number} left @param {number} width */
function button(box, left, width) {
  const drawn = document.createElement("button");
  drawn.textContent = box.name;
  Object.assign(drawn.style, { left: `${left}%`, width: `${width}%`, top: `${box.depth * rowHeight}px` });
  drawn.style.background = colour(box);
  for (const event of ["mouseenter", "focus"]) {
    drawn.addEventListener(event, () => (element("status").textContent = describe(box)));
  }
  drawn.addEventListener("click", () => draw(box));
  return drawn;
}

/** @param {Box} top */
function draw(top) {
  const side = byBase.checked ? 0 : 1;
  zoomed = top.time[side] > 0 ? top : boxes[0];
  const scale = 100 / zoomed.time[side];
  const drawn = document.createDocumentFragment();
  for (let box = zoomed.parent; box; box = box.parent) drawn.append(button(box, 0, 100));
  let deepest = 0;
  /** @type {[Box, number][]} */
  const open = [[zoomed, 0]];
  for (const [box, start] of open) {
    const width = box.time[side] * scale;
    if (!(width >= 0.1)) continue;
    drawn.append(button(box, start, width));
    deepest = box.depth;
    let left = start;
    for (const child of box.children) {
      open.push([child, left]);
      left += child.time[side] * scale;
    }
  }
  element("flame").replaceChildren(drawn);
  element("flame").style.height = `${(deepest + 1) * rowHeight}px`;
  element("status").textContent = describe(zoomed);
}

byBase.addEventListener("change", () => draw(zoomed));
document.addEventListener("keydown", (event) => event.key === "Escape" && draw(boxes[0]));
draw(zoomed);

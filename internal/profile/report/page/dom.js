// Small helpers for the document. Names from the profile only ever become text nodes.

import { fit } from "./format.js";
import { addressOf } from "./state.js";

/** @typedef {import("./state.js").Store} Store */

/** The width of a letter of a name, in pixels. */
const LETTER = 7.25;

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * Makes a button. Its key lets it keep the keyboard's focus when the page is drawn again.
 * @param {string} key
 * @param {() => void} action
 * @param {...(Node | string)} children
 */
export function button(key, action, ...children) {
  const made = element("button", "", ...children);
  made.dataset.key = key;
  made.addEventListener("click", action);
  return made;
}

/**
 * Makes a button that turns a filter on, or off again.
 * @param {Store} store
 * @param {"kind" | "tier" | "process" | "thread"} filter
 * @param {number} value
 * @param {...(Node | string)} children
 */
export function choice(store, filter, value, ...children) {
  const chosen = store.state[filter] === value;
  const rivals = filter === "process" || filter === "thread" ? { process: -1, thread: -1 } : {};
  const made = button(`${filter} ${value}`, () => store.go({ ...rivals, [filter]: chosen ? -1 : value }), ...children);
  made.setAttribute("aria-pressed", String(chosen));
  return made;
}

/**
 * Makes a link that selects a function.
 * @param {Store} store
 * @param {Profile} profile
 * @param {number} frame
 * @param {string} list Which list it is in.
 * @param {number} width In pixels. On a narrow screen, names wrap.
 */
export function functionLink(store, profile, frame, list, width) {
  const label = profile.frames.labels[frame];
  if (frame >= profile.frames.kinds.length) return element("span", "name", label);
  const link = element("a", "name", matchMedia("(max-width: 600px)").matches ? label : fit(label, width / LETTER));
  link.href = addressOf({ ...store.state, selected: frame });
  link.title = label;
  link.dataset.key = `${list} ${frame}`;
  link.addEventListener("click", (event) => {
    event.stopPropagation();
    if (hasModifier(event) || event.shiftKey) return;
    event.preventDefault();
    store.go({ selected: frame });
  });
  return link;
}

/** @param {KeyboardEvent | MouseEvent} event */
export function hasModifier(event) {
  return event.ctrlKey || event.metaKey || event.altKey;
}

/** @param {string} colour The name of a CSS variable. */
export function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = `var(${colour})`;
  return made;
}

/**
 * Scrolls a box, and not the page, until something in it can be seen.
 * @param {HTMLElement} box
 * @param {Element} inside
 */
export function reveal(box, inside) {
  const [outer, inner] = [box.getBoundingClientRect(), inside.getBoundingClientRect()];
  const header = 32;
  if (inner.top >= outer.top + header && inner.bottom <= outer.bottom) return;
  box.scrollTop += inner.top - outer.top - (outer.height - inner.height) / 2;
}

/**
 * Sizes a canvas for the screen, and returns a context that counts in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function contextOf(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.textBaseline = "middle";
  return context;
}

/**
 * Shows the tooltip beside the pointer, or hides it if there are no lines.
 * @param {{clientX: number, clientY: number}} pointer
 * @param {string[]} lines
 */
export function showTooltip({ clientX, clientY }, lines) {
  const tooltip = byId("tooltip");
  tooltip.hidden = lines.length === 0;
  tooltip.replaceChildren(...lines.map((line, i) => element("div", i === 0 ? "name" : "dim", line)));
  tooltip.style.left = "0";
  const below = clientY + 18 + tooltip.offsetHeight < innerHeight;
  tooltip.style.left = `${Math.max(4, Math.min(clientX + 12, innerWidth - tooltip.offsetWidth - 20))}px`;
  tooltip.style.top = `${below ? clientY + 18 : clientY - 8 - tooltip.offsetHeight}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}

// Pages describe themselves with `h`, and Preact changes only what differs. So focus, selection,
// scrolling and typing survive a refresh. Strings only ever become text nodes and attribute values.

import { createElement } from "../vendor/preact/preact.js";

export { render } from "../vendor/preact/preact.js";

/** @typedef {Record<string, unknown>} Props */
/** @typedef {import("../vendor/preact/preact.js").VNode<any>} View */
/** @typedef {View | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */

/**
 * Preact's `createElement`, with a shorthand for classes.
 * @param {string} selector A tag with its classes, such as `p.muted`.
 * @param {Props | null} [props] Attributes, `on…` listeners, and a `key` that identifies it among its siblings.
 *   A `style` is set through the CSS object model, which the content security policy allows.
 * @param {Child[]} children
 * @returns {View}
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, props?.class].filter(Boolean).join(" ");
  return createElement(tag, { ...props, class: names || undefined }, children.map(emptyAsAbsent));
}

/**
 * `text && view` gives "" without a text. Preact holds a place for the view only if it is null there.
 * Otherwise the view, once it appears, takes over the element of a sibling, with its focus and scrolling.
 * @param {Child} child @returns {Child}
 */
function emptyAsAbsent(child) {
  if (Array.isArray(child)) return child.map(emptyAsAbsent);
  return child === "" ? null : child;
}

let draw = () => {};
let isDue = false;

/** @param {() => void} drawAll */
export function onRedraw(drawAll) {
  draw = drawAll;
}

/** Draws the whole console again at the next frame. */
export function redraw() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    const focused = document.activeElement;
    draw();
    // In a browser without `moveBefore`, a row that moves loses the focus.
    if (focused instanceof HTMLElement && document.activeElement === document.body) {
      focused.focus({ preventScroll: true });
    }
  });
}

/** @param {Event} event */
export const inputOf = (event) => /** @type {HTMLInputElement} */ (event.target);

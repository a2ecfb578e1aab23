// Building and updating the page. Strings only ever become text nodes and attribute values.

/** @typedef {Node | string | false | null | undefined} Child */

const SVG = new Set(["svg", "rect", "line", "text", "title"]);

/**
 * An element. `what` is a tag with any classes, as in `p.note.bad`.
 * @param {string} what
 * @param {Record<string, string>} attributes
 * @param {...(Child | Child[])} children
 */
export function h(what, attributes = {}, ...children) {
  const [tag, ...classes] = what.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * Text in which `commands` stand out.
 * @param {string} text
 */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/**
 * A button that `main.js` answers by its `action`, and by the `name` of what it is for.
 * @param {string} label
 * @param {string} action
 * @param {{name?: string, due?: string}} [data]
 * @param {string} [style] Classes, as in `.primary`.
 */
export function button(label, action, data = {}, style = "") {
  const attributes = Object.entries({ action, ...data }).map(([key, it]) => [`data-${key}`, it]);
  return h(`button${style}`, Object.fromEntries(attributes), label);
}

/**
 * A state in a word or two.
 * @param {string} tone
 * @param {string} text
 */
export const pill = (tone, text) => h(`span.pill.${tone}`, {}, text);

/**
 * A line of small print, if there is any text for it.
 * @param {string | false | null | undefined} text
 */
export const detail = (text) => text && h("p.detail", {}, prose(text));

/**
 * A card with these rows, if there are any.
 * @param {Child[]} items
 */
export const rows = (items) => items.length > 0 && h("ul.card.rows", {}, items);

/**
 * Makes `shown` look like `wanted`, in place, so that focus, selection and a click under way last.
 * @param {ChildNode} shown
 * @param {ChildNode} wanted
 */
export function patch(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  if (!(
    shown instanceof Element &&
    wanted instanceof Element &&
    shown.tagName === wanted.tagName
  )) {
    shown.replaceWith(wanted);
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) shown.setAttribute(name, value);
  const [old, fresh] = [[...shown.childNodes], [...wanted.childNodes]];
  fresh.forEach((child, index) => (old[index] ? patch(old[index], child) : shown.append(child)));
  old.slice(fresh.length).forEach((child) => child.remove());
}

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

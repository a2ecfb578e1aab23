// Long lists, cut short so that a phone still reaches what lies below them.

/** @import { Choices } from "./types.js" */
import { button } from "./dom.js";
import { say } from "./words.js";

/**
 * The items to show, and the button that opens or closes the rest, if there are more.
 * @template T
 * @param {string} name It tells this list from the others.
 * @param {T[]} items
 * @param {number} few
 * @param {Choices} choices
 */
export function fold(name, items, few, { unfolded }) {
  const more = items.length - few;
  // A button takes as much room as one more item.
  if (more <= 1) return { shown: items, toggle: null };
  const isOpen = unfolded.includes(name);
  const label = isOpen
    ? say("Show fewer", "表示を減らす")
    : say(`Show ${more} more`, `残り${more}件を表示`);
  return {
    shown: isOpen ? items : items.slice(0, few),
    toggle: button(label, "fold", { name }, ".plain"),
  };
}

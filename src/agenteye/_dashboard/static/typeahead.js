// Keys that are typed faster than panels load wait for theirs, and then act in order.

import { isLoading } from "./selection.js";

const held = [];

export const isField = (element) => element.matches("input, textarea, select");

// Once one of these keys has to wait, so do all that follow it: they may be the letters of a note.
export function holdWhileLoading(keys) {
  const hold = (event) => {
    if (!event.isTrusted || event.ctrlKey || event.metaKey || event.altKey) return;
    const needsPanel = keys.includes(event.key) && !event.repeat && !isField(event.target);
    if (!held.length && !(needsPanel && isLoading())) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    if (!event.repeat) held.push(event.key);
  };
  addEventListener("keydown", hold, { capture: true });
}

document.addEventListener("panel", () => {
  if (!document.querySelector("#panel article .facts")) held.length = 0; // What they were meant for did not come.
  while (held.length && !isLoading()) press(held.shift());
});

// A browser does nothing of its own for a key that a script sends.
function press(key) {
  const target = document.activeElement;
  const isUnused = target.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true }));
  if (!isUnused || !target.matches("input")) return;
  if (key === "Enter") target.form.requestSubmit();
  else if (key === "Backspace") document.execCommand("delete");
  else if ([...key].length === 1) document.execCommand("insertText", false, key);
}

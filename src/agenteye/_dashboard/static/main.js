// Clicks and keys. Every page also works without this, by links and forms alone.

import { highlight } from "./highlight.js";
import { afterRefresh, fetchPart, stayCurrent } from "./live.js";
import { morphChildren } from "./morph.js";
import { RATING_CLICKS } from "./rating.js";
import { follow, move, showSelected } from "./selection.js";
import { SESSION_CLICKS, startSession } from "./session.js";
import { isField } from "./typeahead.js";

const click = (selector) => document.querySelector(selector)?.click();

const KEYS = {
  j: () => move(1),
  k: () => move(-1),
  e: () => click("#next-error"),
  n: () => click("#next-match"),
  r: () => click("#other-form"),
  "/": () => document.getElementById("search")?.select(),
  "?": () => document.getElementById("keys").togglePopover(),
};
for (const number of [1, 2, 3, 4, 5, 6]) KEYS[number] = () => click(`#top nav a:nth-child(${number})`);

const CLICKS = {
  "a[data-panel]": (link) => follow(link.href),
  ...SESSION_CLICKS,
  ...RATING_CLICKS,
  "[data-copy]": copy,
  "#liveness[data-state=paused]": () => {
    scrollTo(0, 0);
    location.assign(document.getElementById("page").dataset.newest);
  },
};

// A link copies its address, and a button the text of the element that it names.
async function copy(control) {
  const text = control.href ?? document.getElementById(control.dataset.copy).textContent;
  if (!navigator.clipboard) return prompt("Copy this:", text); // A server on plain HTTP may not use it.
  await navigator.clipboard.writeText(text);
  control.querySelector("use").setAttribute("href", "#icon-check");
}

// On Compare, what changed comes after the table, which need not wait for it.
async function loadChanges() {
  const section = document.getElementById("found-changes");
  if (section) morphChildren(section, (await fetchPart("panel", [["changes", 1]])).getElementById("panel"));
}

function dismiss() {
  const menu = document.querySelector(".menu[open]");
  if (menu) {
    menu.open = false;
    menu.querySelector("summary").focus();
  } else if (!document.querySelector(":popover-open")) {
    if (!isField(document.activeElement)) click("#close-panel");
    document.activeElement.blur();
  }
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
  if (event.key === "Escape") return dismiss();
  if (event.key in KEYS && !isField(event.target)) {
    event.preventDefault();
    KEYS[event.key]();
  }
});

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(event.target);
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  for (const [selector, act] of Object.entries(CLICKS)) {
    const element = event.target.closest(selector);
    if (element) {
      event.preventDefault();
      act(element, event);
    }
  }
});

afterRefresh(loadChanges);
afterRefresh(highlight);
document.addEventListener("panel", highlight);
showSelected();
highlight();
startSession();
loadChanges();
stayCurrent();

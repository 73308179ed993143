// The selected row and its panel. The URL says which that is.

import { highlight } from "./highlight.js";
import { fetchPart, refresh } from "./live.js";

const panel = () => document.getElementById("panel");
const parameter = () => panel()?.dataset.parameter;
const selectedId = () => new URL(location).searchParams.get(parameter());
const linkOf = (row) => (row.matches("a") ? row : row.querySelector(".cover"));
const stateOf = (row) => row?.querySelector(".status")?.textContent;

let shownState = stateOf(selectedRow());
let loading = null;

// A link may name a step by either of its events.
function selectedRow() {
  const id = CSS.escape(selectedId());
  return document.getElementById(`${parameter()}-${selectedId()}`) ?? document.querySelector(`[data-events~="${id}"]`);
}

export async function follow(href) {
  history.replaceState(null, "", href);
  markSelected();
  await loadPanel();
  panel().scrollTop = 0;
  showSelected(); // In a narrow window, the panel may have covered it.
}

// One request at a time, so that a key held down skips steps instead of queueing them.
function loadPanel() {
  loading ??= catchUp().finally(() => (loading = null));
  return loading;
}

async function catchUp() {
  for (let shown; shown !== location.href; ) {
    shown = location.href;
    shownState = stateOf(selectedRow());
    panel().innerHTML = await (selectedId() ? fetchPart("panel") : "");
  }
  highlight();
}

function markSelected() {
  document.querySelector("[data-row][aria-current]")?.removeAttribute("aria-current");
  selectedRow()?.setAttribute("aria-current", "true");
}

export function showSelected() {
  markSelected();
  const row = selectedRow();
  if (row && !isInSight(row)) row.scrollIntoView({ block: "center" });
}

// The panel is left alone, unless its step has just ended.
export function afterRefresh() {
  markSelected();
  if (selectedRow() && stateOf(selectedRow()) !== shownState) loadPanel();
}

export function move(direction) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const current = selectedRow() ?? document.activeElement.closest("[data-row]");
  const row = current ? rows[rows.indexOf(current) + direction] : rows.find(isInSight);
  if (!row) return;
  const link = linkOf(row);
  link.focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
  if (link.matches("[data-panel]")) follow(here(parameter(), row.id.split("-").pop()));
}

function isInSight(row) {
  const { left, top, height } = row.getBoundingClientRect();
  return row.contains(document.elementFromPoint(left + 1, top + height / 2));
}

// This page's URL, with one parameter changed.
export function here(name, value) {
  const url = new URL(location);
  url.searchParams.set(name, value);
  return url.href.replaceAll("%2C", ",");
}

// Go to the next of some steps, which may be far outside the loaded rows.
export async function jump(ids) {
  await follow(here(parameter(), ids[(ids.indexOf(selectedId()) + 1) % ids.length]));
  if (!selectedRow()) await refresh().then(showSelected);
  selectedRow()?.focus({ preventScroll: true });
}

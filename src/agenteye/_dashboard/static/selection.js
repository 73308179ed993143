// The selected row and its panel. The URL says which that is.

import { fetchPart, refresh } from "./live.js";

const panel = () => document.getElementById("panel");
const parameter = () => panel()?.dataset.parameter;
const selectedId = () => new URL(location).searchParams.get(parameter());
const selectedRow = () => document.getElementById(`${parameter()}-${selectedId()}`);
const linkOf = (row) => (row.matches("a") ? row : row.querySelector(".cover"));
const stateOf = (row) => row?.querySelector(".status")?.textContent;

let shownState = stateOf(selectedRow());
let loads = 0;

export async function follow(href) {
  history.replaceState(null, "", href);
  markSelected();
  if (await loadPanel()) panel().scrollTop = 0;
}

// Returns false if a later selection overtook this one.
async function loadPanel() {
  const load = ++loads;
  shownState = stateOf(selectedRow());
  const html = selectedId() ? await fetchPart("panel") : "";
  if (load === loads) panel().innerHTML = html;
  return load === loads;
}

function markSelected() {
  document.querySelector("[data-row][aria-current]")?.removeAttribute("aria-current");
  selectedRow()?.setAttribute("aria-current", "true");
}

export function showSelected() {
  markSelected();
  selectedRow()?.scrollIntoView({ block: "nearest" });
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
  if (link.matches("[data-panel]")) select(row.id.split("-").pop());
}

function isInSight(row) {
  return row.getBoundingClientRect().top > 110;
}

function select(id) {
  const url = new URL(location);
  url.searchParams.set(parameter(), id);
  return follow(url.href.replaceAll("%2C", ","));
}

// Go to the next of some steps, which may be far outside the loaded rows.
export async function jump(ids) {
  select(ids[(ids.indexOf(selectedId()) + 1) % ids.length]);
  if (!selectedRow()) await refresh();
  selectedRow()?.scrollIntoView({ block: "center" });
  selectedRow()?.focus({ preventScroll: true });
}

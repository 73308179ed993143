// The selected row and its panel. The URL says which that is.

import { afterRefresh, fetchPart } from "./live.js";
import { morphChildren } from "./morph.js";

const panel = () => document.getElementById("panel");
const parameter = () => panel()?.dataset.parameter;
const selectedId = () => new URL(location).searchParams.get(parameter());
const linkOf = (row) => (row.matches("a") ? row : row.querySelector(".cover"));

let shownUrl = location.href; // Whose panel is on screen.
let isStale = false;
let loading = null;

// While it is, the panel still holds the previous row.
export const isLoading = () => Boolean(panel()?.ariaBusy);

// A link may name a step by either of its events.
export function selectedRow() {
  const id = CSS.escape(selectedId());
  return document.getElementById(`${parameter()}-${selectedId()}`) ?? document.querySelector(`[data-events~="${id}"]`);
}

export async function follow(href) {
  history.replaceState(null, "", href);
  markSelected();
  panel().ariaBusy = "true"; // The style sheet hides the previous row's panel if the next is slow to come.
  await loadPanel();
  showSelected(); // In a narrow window, the panel may have covered it.
}

// One request at a time, so that a key held down skips steps instead of queueing them.
function loadPanel() {
  isStale = true;
  loading ??= catchUp().finally(() => (loading = null));
  return loading;
}

async function catchUp() {
  while (isStale) {
    isStale = false;
    const url = location.href;
    const fresh = selectedId() ? await fetchPanel() : document.createDocumentFragment();
    if (url === location.href) show(fresh, url);
    else isStale = true;
  }
}

async function fetchPanel() {
  const fetched = await fetchPart("panel").catch(() => null);
  return fetched?.getElementById("panel");
}

// A panel that is only brought up to date keeps its scrolling, selected text and open folds.
function show(fresh, url) {
  if (!panel()) return; // The list has gone, and its panel with it.
  const isAnother = url !== shownUrl;
  shownUrl = fresh ? url : null;
  fresh ??= offlinePanel();
  if (isAnother) {
    panel().replaceChildren(...fresh.childNodes);
    panel().scrollTop = 0;
  } else {
    morphChildren(panel(), fresh);
  }
  panel().ariaBusy = null;
  document.dispatchEvent(new CustomEvent("panel", { detail: { isAnother } }));
}

function offlinePanel() {
  const copy = document.getElementById("offline-panel").content.cloneNode(true);
  copy.getElementById("close-panel").href = here(parameter(), null);
  return copy;
}

afterRefresh((hasChanged) => {
  markSelected();
  const needsAnother = hasChanged || !shownUrl || panel()?.querySelector("[data-ticks]");
  if (panel() && selectedId() && needsAnother) return loadPanel();
});

function markSelected() {
  document.querySelector("[data-row][aria-current]")?.removeAttribute("aria-current");
  selectedRow()?.setAttribute("aria-current", "true");
}

export function showSelected() {
  markSelected();
  const row = selectedRow();
  if (row && !isInSight(row)) row.scrollIntoView({ block: "center" });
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

// This page's URL, with one parameter changed, or with null removed.
export function here(name, value) {
  const url = new URL(location);
  if (value === null) url.searchParams.delete(name);
  else url.searchParams.set(name, value);
  return url.href.replaceAll("%2C", ",");
}

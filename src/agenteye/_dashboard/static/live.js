// Keep the page current: ask the server whether anything changed, and if so fetch the page again.

import { morph } from "./morph.js";

const POLL_MS = 150;
const TICK_MS = 1000; // For a page that shows something under way.
const STALE_MS = 60_000; // For "5m ago".
const REST_FACTOR = 2; // After a refresh, rest this many times as long as it took.
const LABELS = { live: "Live", paused: "Paused · Show newest", offline: "Offline" };

const page = document.getElementById("page");
const liveness = document.getElementById("liveness");
let refreshedAt = performance.now();
let latest = Promise.resolve();

export function fetchPart(part, more = []) {
  const url = new URL(location);
  for (const [name, value] of [["part", part], ...more]) url.searchParams.append(name, value);
  return fetch(url).then((response) => response.text());
}

// Refreshes take turns, so that an older one never lands last.
export function refresh() {
  latest = latest.then(load, load);
  return latest;
}

async function load() {
  const chunks = nearChunks().map((chunk) => ["chunk", chunk.dataset.chunk]);
  const fresh = new DOMParser().parseFromString(await fetchPart("page", chunks), "text/html");
  morph(page, fresh.getElementById("page"));
  document.title = fresh.title;
  refreshedAt = performance.now();
  document.dispatchEvent(new Event("refreshed"));
}

// The stretches of a long timeline that are on screen, or will be soon.
function nearChunks() {
  return [...page.querySelectorAll("[data-chunk]")].filter((chunk) => {
    const { top, bottom } = chunk.getBoundingClientRect();
    return bottom > -innerHeight && top < 2 * innerHeight;
  });
}

// New rows go on top of a list, so a list stands still while someone reads it.
function isBeingRead() {
  const inUse = page.querySelector("[data-row][aria-current], [data-row]:focus-within, #panel:not(:empty)");
  return "pauses" in page.dataset && (scrollY > 0 || inUse || !getSelection().isCollapsed);
}

async function poll() {
  const response = await fetch(new URL("../pulse", import.meta.url));
  if (response.status === 401) location.reload(); // The key no longer works, so sign in again.
  if (!response.ok) return "offline";
  const changed = (await response.text()) !== page.dataset.version;
  if (isBeingRead()) return changed ? "paused" : "live";
  const started = performance.now();
  if (changed || started - refreshedAt > ("ticks" in page.dataset ? TICK_MS : STALE_MS)) {
    await refresh();
    await sleep(REST_FACTOR * (performance.now() - started) - POLL_MS);
  }
  return "live";
}

function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

export async function stayCurrent() {
  while (true) {
    const state = document.hidden ? liveness.dataset.state : await poll().catch(() => "offline");
    if (state !== liveness.dataset.state) {
      liveness.dataset.state = state;
      liveness.textContent = LABELS[state];
    }
    await sleep(state === "offline" ? TICK_MS : POLL_MS);
  }
}

let filling = false;

export async function fillTimeline() {
  if (filling) return;
  filling = true;
  try {
    while (nearChunks().some((chunk) => chunk.querySelector(".unloaded"))) await refresh();
  } finally {
    filling = false;
  }
}

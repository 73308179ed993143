// Keep the page current, and say truly in the top bar whether it is.
//
// One loop asks the server for the version of its data. Another fetches the page again when that changes, or
// when time has passed. They are apart so that a page that never arrives cannot leave "Live" standing.

import { morph } from "./morph.js";

const POLL_MS = 150;
const RETRY_MS = 1000;
const TIMEOUT_MS = 3000; // A server that gives no pulse for so long is taken for offline.
const GIVE_UP_MS = 120_000; // On a request that was lost, as when a laptop slept.
const TICK_MS = 1000; // For a page that has something with `data-ticks`, such as an age in seconds.
const STALE_MS = 30_000; // For "5m ago".
const REST_FACTOR = 2; // After a refresh, rest this many times as long as it took.
const LABELS = {
  live: "Live",
  paused: "Paused · Show newest",
  behind: "Catching up",
  stopped: "Not live",
  offline: "Offline",
};

const page = document.getElementById("page");
const liveness = document.getElementById("liveness");
const followers = [];
let serverVersion = page.dataset.version;
let isConnected = true;
let hasFailed = false; // The last refresh did.
let isPaused = false;
let askedAt = Infinity; // For the page, while it has not come.
let refreshedAt = performance.now();
let latest = Promise.resolve();

// A part of this page, as a document. It throws if what came is not from the dashboard, as a proxy's error is.
export async function fetchPart(part, more = []) {
  const url = new URL(location);
  for (const [name, value] of [["part", part], ...more]) url.searchParams.append(name, value);
  const response = await fetch(url, { signal: AbortSignal.timeout(GIVE_UP_MS) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.getElementById(part)) throw new Error(`The server answered ${response.status}.`);
  return fresh;
}

// Run something after each refresh. It is told whether the data changed, and the next refresh waits for it.
export function afterRefresh(follower) {
  followers.push(follower);
}

// Refreshes take turns, so that an older one never lands last. Each gives whether it succeeded.
export function refresh({ mayPause = true } = {}) {
  latest = latest.then(async () => {
    await load(mayPause).catch(reportError);
    showState();
    return !hasFailed;
  });
  return latest;
}

async function load(mayPause) {
  const chunks = nearChunks().map((chunk) => ["chunk", chunk.dataset.chunk]);
  askedAt = performance.now();
  const fetched = await fetchPart("page", chunks).catch(() => null);
  askedAt = Infinity;
  hasFailed = !fetched;
  if (hasFailed) return;
  const fresh = fetched.getElementById("page");
  const hasChanged = ["version", "zone"].some((name) => fresh.dataset[name] !== page.dataset[name]);
  document.dispatchEvent(new Event("refreshing"));
  isPaused = mayPause && wouldDisturbReader(fresh);
  if (isPaused) morphInPlace(fresh);
  else morph(page, fresh);
  document.title = fetched.title;
  refreshedAt = performance.now();
  await Promise.all(followers.map((follower) => follower(hasChanged)));
}

// New rows go on top of a list, so a list keeps its order while someone reads it or points at it.
function wouldDisturbReader(fresh) {
  if (!("pauses" in page.dataset && "pauses" in fresh.dataset)) return false;
  if (page.dataset.erasures !== fresh.dataset.erasures) return false; // What was erased must not stay readable.
  const differ = (selector, name) => valuesOf(page, selector, name) !== valuesOf(fresh, selector, name);
  if (page.querySelector(".plot:hover")) return differ(".plot a", "href");
  const inUse = page.querySelector("[data-row]:is(:hover, :focus-within, [aria-current]), #panel:not(:empty)");
  const hasSelectedText = !getSelection().isCollapsed && getSelection().anchorNode.parentElement.closest("tbody");
  return Boolean(scrollY > 0 || inUse || hasSelectedText) && differ("[data-row]", "id");
}

function valuesOf(root, selector, attribute) {
  return [...root.querySelectorAll(selector)].map((element) => element.getAttribute(attribute)).join(" ");
}

// Update what moves nothing: the frame, and the rows that are still there.
function morphInPlace(fresh) {
  Object.assign(page.dataset, fresh.dataset);
  const columnsOf = (element) => element.closest("table")?.tHead.textContent;
  for (const element of fresh.querySelectorAll("#top, #notices, [data-row]")) {
    const old = document.getElementById(element.id);
    if (old && columnsOf(old) === columnsOf(element)) morph(old, element);
  }
}

function currentState() {
  if (!isConnected || hasFailed) return "offline";
  if (page.dataset.state !== "live") return page.dataset.state;
  if (performance.now() - askedAt > TIMEOUT_MS) return "behind";
  return isPaused || new URL(location).searchParams.has("before") ? "paused" : "live";
}

function showState() {
  const state = currentState();
  if (state === liveness.dataset.state) return;
  liveness.dataset.state = state;
  liveness.textContent = LABELS[state];
  document.getElementById("offline").hidden = state !== "offline";
}

async function listenToPulse() {
  while (true) {
    if (!document.hidden) {
      isConnected = await readPulse().catch(() => false);
      showState();
    }
    await sleep(isConnected ? POLL_MS : RETRY_MS);
  }
}

async function readPulse() {
  const response = await fetch(new URL("../pulse", import.meta.url), { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.status === 401) location.reload(); // The key no longer works, and the sign-in page says what to do.
  if (response.ok) serverVersion = await response.text();
  return response.ok;
}

function isDue() {
  const age = performance.now() - refreshedAt;
  const ticks = isPaused || document.querySelector("[data-ticks]"); // A pause ends when the reader lets go.
  return hasFailed || serverVersion !== page.dataset.version || age > (ticks ? TICK_MS : STALE_MS);
}

async function refreshWhenDue() {
  while (true) {
    const started = performance.now();
    if (isConnected && !document.hidden && isDue()) await refresh();
    await sleep(hasFailed ? RETRY_MS : Math.max(POLL_MS / 3, REST_FACTOR * (performance.now() - started)));
  }
}

export function stayCurrent() {
  showState();
  listenToPulse();
  refreshWhenDue();
  // The server learns the viewer's time zone from a cookie, which the first page of all was made without.
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  document.cookie = `agenteye-zone=${encodeURIComponent(zone)}; path=/; max-age=31536000; samesite=lax`;
  if (page.dataset.zone !== zone) refresh({ mayPause: false });
}

function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

// The parts of a long timeline that are on screen, or will be soon.
export function nearChunks() {
  return [...page.querySelectorAll("[data-chunk]")].filter((chunk) => {
    const { top, bottom } = chunk.getBoundingClientRect();
    return bottom > -innerHeight && top < 2 * innerHeight;
  });
}

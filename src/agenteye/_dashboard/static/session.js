// The page of one session: jumping to steps, filling a long timeline, following a run, and sharing.

import { afterRefresh, nearChunks, refresh } from "./live.js";
import { follow, here, selectedRow, showSelected } from "./selection.js";

const END_PIXELS = 60; // So near the end counts as at it.

export const SESSION_CLICKS = {
  "[data-next]": (button) => goToNext(button.dataset.next),
  "[data-bars]": (link) => {
    history.replaceState(null, "", here("bars", link.dataset.bars));
    refresh();
  },
  "[data-view]": (link) => location.assign(withSelectedStep(link.href)),
  "[data-download]": download,
};

let jumping = Promise.resolve();
let isFilling = false;
let wasAtEnd = false;

// The server knows the order, and on which page a step is. Key presses take turns, so that none is lost.
function goToNext(what) {
  jumping = jumping.then(async () => {
    const url = new URL(here("next", what));
    url.searchParams.set("part", "page");
    const response = await fetch(url).catch(() => null);
    if (response?.ok) await goTo(await response.text());
  });
}

async function goTo(href) {
  await follow(href);
  if (!selectedRow()) await refresh().then(showSelected);
  selectedRow()?.focus({ preventScroll: true });
}

function withSelectedStep(href) {
  const url = new URL(href);
  const step = new URL(location).searchParams.get("step");
  if (step) url.searchParams.set("step", step);
  return url;
}

async function fillTimeline() {
  if (isFilling) return;
  isFilling = true;
  while (nearChunks().some((chunk) => chunk.querySelector(".unloaded")) && (await refresh()));
  isFilling = false;
}

// A link alone would not carry the key.
async function download(link) {
  const said = link.parentElement.querySelector("output");
  said.value = "Making the file…";
  const response = await fetch(link.href).catch(() => null);
  if (!response?.ok) {
    const problem = new DOMParser().parseFromString((await response?.text()) ?? "", "text/html");
    said.value = problem.querySelector(".message")?.textContent ?? "The server does not answer.";
    return;
  }
  const file = document.createElement("a");
  file.download = response.headers.get("content-disposition").split('"')[1];
  file.href = URL.createObjectURL(await response.blob());
  file.click();
  URL.revokeObjectURL(file.href);
  said.value = "";
  link.closest(".menu")?.removeAttribute("open");
}

// A reader who has scrolled to the end of the last page stays there as the session grows.
document.addEventListener("refreshing", () => {
  const isLastPage = document.querySelector("#session main") && !document.querySelector(".pages [rel=next]");
  wasAtEnd = isLastPage && scrollY > 0 && endInSight() && !isWriting();
});

afterRefresh(() => {
  if (!wasAtEnd || !document.getElementById("session")) return;
  const nextPage = document.querySelector(".pages [rel=last]");
  if (nextPage) location.assign(`${nextPage.href}#end`);
  else scrollToEnd();
});

const endOfSteps = () => document.querySelector("#session main").getBoundingClientRect().bottom;
const endInSight = () => endOfSteps() < innerHeight + END_PIXELS;
const isWriting = () => document.activeElement.matches("input") || !getSelection().isCollapsed;

function scrollToEnd() {
  if (endOfSteps() > innerHeight) scrollBy(0, endOfSteps() - innerHeight);
  fillTimeline();
}

// Bring the panel's first match into sight. What a request only repeats comes last.
function revealMatch() {
  const within = (selector) => (match) => match.startContainer.parentElement?.closest(selector);
  const matches = [...(CSS.highlights?.get("found") ?? [])].filter(within("#panel article"));
  const match = matches.find((each) => !within(".earlier")(each)) ?? matches[0];
  if (!match) return;
  const range = new Range();
  range.setStart(match.startContainer, match.startOffset);
  range.setEnd(match.endContainer, match.endOffset);
  const around = [];
  for (let box = match.startContainer.parentElement; box.closest("#panel"); box = box.parentElement) around.push(box);
  for (const box of around) if (box.matches("details")) box.open = true;
  // A long text scrolls inside the panel, which scrolls too. The page itself must not.
  for (const box of around) {
    const { top, height } = box.getBoundingClientRect();
    const below = range.getBoundingClientRect().top - top;
    if (below > height * 0.7) box.scrollTop += below - height / 2;
  }
}

// Call it once the matches are highlighted.
export function startSession() {
  document.addEventListener("panel", (event) => event.detail.isAnother && revealMatch());
  addEventListener("scroll", fillTimeline, { passive: true });
  if (location.hash === "#end") scrollTo(0, document.body.scrollHeight);
  if (document.querySelector("#panel:empty")) document.getElementById("next-match")?.click();
  revealMatch();
  fillTimeline();
}

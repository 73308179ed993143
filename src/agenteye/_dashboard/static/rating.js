// Rate a turn, by click or by key. The page shows a rating and moves on at once, and saves it meanwhile.

import { afterRefresh, fetchPart, refresh } from "./live.js";
import { follow, here, isLoading, move, selectedRow } from "./selection.js";
import { holdWhileLoading, isField } from "./typeahead.js";

const KEYS = {
  g: (form) => rate(form, "good"),
  b: (form) => rate(form, "bad"),
  c: (form) => form.elements.note.focus(),
  u: undo,
};

export const RATING_CLICKS = {
  ".rating button": (button, event) => {
    if (isLoading() || event.detail > 1) return; // It would rate a turn that has not been read.
    rate(button.form, button.ariaPressed === "true" && !hasNewNote(button.form) ? null : button.value);
  },
  "[data-shrinks]": nextPage,
};

// A rating is {turn, word, note}. Its `turn` is a copy of its form's data, and a `word` of null takes it back.
const saving = new Map(); // By the turn's id: the newest rating that is not on disk yet, and its promise.
const problems = new Map(); // By the turn's id: why its rating was not saved.
const replaced = []; // What each rating took the place of, the newest last.

const isList = () => Boolean(document.getElementById("turns"));
const formsOf = (turn) => document.querySelectorAll(`.rating[data-id="${turn.id}"]`);
const chosenIn = (form) => form.querySelector("[aria-pressed=true]")?.value ?? null;
const hasNewNote = (form) => form.elements.note.value.trim() !== form.elements.note.defaultValue;
const draftKey = (turn) => `agenteye note ${turn.session} ${turn.span}`;

function rate(form, word) {
  const turn = { ...form.dataset };
  const before = { turn, word: chosenIn(form), note: form.elements.note.defaultValue };
  replaced.push(before);
  save({ turn, word, note: form.elements.note.value.trim() }, before);
  if (word && isList()) move(1);
}

// The last rating that was given on this page, or else the one that is shown.
function undo(form) {
  const before = replaced.pop();
  if (before) save(before, before);
  else if (form && chosenIn(form)) rate(form, null);
  if (before && isList()) follow(here("turn", before.turn.id));
}

// The ratings of one turn take turns, so that the last one counts.
async function save(rating, before) {
  const { id } = rating.turn;
  const sent = (saving.get(id)?.sent ?? Promise.resolve()).then(() => send(rating));
  saving.set(id, { rating, sent });
  problems.delete(id);
  showAll();
  const problem = await sent;
  if (saving.get(id).sent !== sent) return;
  saving.delete(id);
  if (problem) {
    problems.set(id, problem);
    show(before);
  } else {
    for (const form of formsOf(rating.turn)) form.querySelector("output").value = rating.word ? "Saved" : "Taken back";
    const isNoteSaved = rating.word && sessionStorage.getItem(draftKey(rating.turn))?.trim() === rating.note;
    if (isNoteSaved) sessionStorage.removeItem(draftKey(rating.turn));
    refresh();
  }
  showAll();
}

// Gives what went wrong, or "".
async function send({ turn, word, note }) {
  const value = word && word === "good";
  const body = JSON.stringify({ session_id: JSON.parse(turn.session), span_id: turn.span, value, note });
  return fetch(new URL("../rate", import.meta.url), { method: "POST", body, keepalive: true })
    .then(async (response) => (response.ok ? "" : (await response.text()) || `The server answered ${response.status}.`))
    .catch(() => "The server does not answer, so nothing was saved.");
}

function show({ turn, word, note }) {
  for (const form of formsOf(turn)) {
    for (const button of form.querySelectorAll("button")) button.ariaPressed = String(button.value === word);
    form.elements.note.defaultValue = note;
  }
  markRow(turn.id, word);
}

function markRow(id, word) {
  const mark = document.querySelector(`#turn-${id} .rated`);
  if (mark) mark.dataset.word = mark.textContent = word ?? "";
}

// All that the server's page cannot know of: ratings on their way, failures, and notes that have no rating yet.
function showAll() {
  for (const { rating } of saving.values()) show(rating);
  for (const id of problems.keys()) markRow(id, "not saved");
  for (const form of document.querySelectorAll(".rating")) {
    const [said, problem] = [form.querySelector("output"), problems.get(form.dataset.id)];
    if (problem || said.matches(".alarm")) said.value = problem ?? "";
    said.classList.toggle("alarm", Boolean(problem));
    const draft = sessionStorage.getItem(draftKey(form.dataset));
    if (draft === null || draft === form.elements.note.value) continue;
    form.elements.note.value = draft;
    if (hasNewNote(form) && !problem) said.value = "This note is not saved yet.";
  }
  const notice = document.getElementById("unsaved");
  notice.hidden = !problems.size;
  notice.textContent = problems.size ? `Ratings that were not saved: ${problems.size}. ${[...problems.values()].pop()}` : "";
  const count = document.getElementById("rated-count");
  if (count) count.value = document.querySelectorAll('.rated:not([data-word=""], [data-word="not saved"])').length;
}

// Rated turns leave the list of unrated ones, so its next page begins that many rows earlier.
async function nextPage(link) {
  const shown = new Set([...document.querySelectorAll("[data-row]")].map((row) => row.id));
  const next = new URL(link.href);
  await Promise.all([...saving.values()].map(({ sent }) => sent));
  const fresh = await fetchPart("page").catch(() => document);
  const kept = [...fresh.querySelectorAll("[data-row]")].findLastIndex((row) => shown.has(row.id)) + 1;
  next.searchParams.set("gone", Number(next.searchParams.get("gone")) + shown.size - kept);
  location.assign(next);
}

// The one in the panel, or else that of the selected turn, or else the first in sight.
function formForKeys() {
  const isInSight = (form) => form.getBoundingClientRect().top > 100 && form.getBoundingClientRect().bottom < innerHeight;
  return (
    document.querySelector("#panel .rating") ??
    document.activeElement.closest(".rating") ??
    selectedRow()?.closest(".turn")?.querySelector(".rating") ??
    [...document.querySelectorAll(".rating")].find(isInSight)
  );
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || isField(event.target)) return;
  const form = event.key in KEYS && formForKeys();
  if (!form && event.key !== "u") return;
  event.preventDefault();
  KEYS[event.key](form);
});

document.addEventListener("input", (event) => {
  const form = event.target.closest(".rating");
  if (form) sessionStorage.setItem(draftKey(form.dataset), event.target.value);
});

// Enter in the note. A note is part of a rating, so without one it waits for the next key.
document.addEventListener("submit", (event) => {
  const form = event.target.closest(".rating");
  if (!form) return;
  event.preventDefault();
  form.focus(); // Not a button, which one more Enter would press.
  if (chosenIn(form)) rate(form, chosenIn(form));
  else form.querySelector("output").value = "Now press g for good, or b for bad.";
});

holdWhileLoading(Object.keys(KEYS));
document.addEventListener("panel", showAll, { capture: true }); // Before the keys that wait for it.
afterRefresh(showAll);
showAll();

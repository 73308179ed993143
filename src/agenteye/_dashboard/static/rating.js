// Rate a turn, by click or by key. A form fires "rated" once its rating is on disk.

import { refresh } from "./live.js";
import { selectedRow } from "./selection.js";

const KEYS = {
  g: (form) => save(form, "good"),
  b: (form) => save(form, "bad"),
  c: (form) => form.elements.note.focus(),
};

async function save(form, word) {
  const said = form.querySelector("output");
  const rating = {
    session_id: JSON.parse(form.dataset.session),
    span_id: form.dataset.span,
    value: word === "good",
    note: form.elements.note.value,
  };
  const response = await fetch(new URL("../rate", import.meta.url), { method: "POST", body: JSON.stringify(rating) })
    .catch(() => new Response("The server does not answer, so nothing was saved.", { status: 503 }));
  said.classList.toggle("alarm", !response.ok);
  said.value = response.ok ? "Saved" : await response.text();
  if (!response.ok) return;
  form.dispatchEvent(new Event("rated", { bubbles: true }));
  refresh();
}

// The one in the panel, or else that of the selected turn, or else the first in sight.
function formForKeys() {
  const isInSight = (form) => form.getBoundingClientRect().top > 100 && form.getBoundingClientRect().bottom < innerHeight;
  if (document.querySelector("#panel[aria-busy]")) return null; // It still holds the previous row's form.
  return (
    document.querySelector("#panel .rating") ??
    document.activeElement.closest(".rating") ??
    selectedRow()?.closest(".turn")?.querySelector(".rating") ??
    [...document.querySelectorAll(".rating")].find(isInSight)
  );
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.target.matches("input, select")) return;
  const form = event.key in KEYS && formForKeys();
  if (!form) return;
  event.preventDefault();
  KEYS[event.key](form);
});

document.addEventListener("click", (event) => {
  const button = event.target.closest(".rating button");
  if (button) save(button.form, button.value);
});

// Enter in the note. A note is part of a rating, so without one it waits for the next key.
document.addEventListener("submit", (event) => {
  const form = event.target.closest(".rating");
  if (!form) return;
  event.preventDefault();
  const chosen = form.querySelector("[aria-pressed=true]");
  (chosen ?? form.querySelector("button")).focus();
  if (chosen) save(form, chosen.value);
  else form.querySelector("output").value = "Now press g for good, or b for bad.";
});

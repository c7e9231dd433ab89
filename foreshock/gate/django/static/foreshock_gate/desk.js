// Keeping unsent text across Back and Reload, and help with ticks. All else works without a script.
"use strict";

// What is typed is copied into this step of the tab's history, together with the forms' stamps.
// On a return to that step, the server is asked for the page with the copy filled in. See drafts.py.
// Only more typing replaces the copy, since any request may fail or be interrupted.
let copy = history.state?.deskFields;

function store() {
  if (copy) history.replaceState({ deskFields: copy }, "");
}

function save() {
  const form = document.getElementById("desk-form");
  const unplaced = document.querySelectorAll(".desk-draft [name]");
  const fields = [...(form ? new FormData(form) : []), ...[...unplaced].map((it) => [it.name, it.value])];
  copy = fields.filter(([name]) => name !== "csrfmiddlewaretoken" && !name.endsWith("-confirmed"));
  store();
}

async function fetchFilledPage() {
  const keep = document.getElementById("desk-keep");
  const body = new FormData(keep);
  for (const [name, value] of copy) body.append(name, value);
  const answer = await fetch(keep.action, { method: "POST", body });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (!page.getElementById("desk-keep")) throw new Error("The answer is not a page of the desk.");
  return page;
}

async function showCopy() {
  // When loading ends, the browser would scroll away from the messages. After a click, Back needs it again.
  history.scrollRestoration = "manual";
  document.addEventListener("click", () => { history.scrollRestoration = "auto"; }, { once: true });
  const content = document.getElementById("content");
  content.setAttribute("aria-busy", "true");
  // Typing into these forms would replace the copy before it has been shown.
  for (const control of document.getElementById("desk-form")?.elements ?? []) control.disabled = true;
  try {
    const page = await fetchFilledPage();
    content.replaceWith(...page.querySelectorAll(".messagelist, #content"));
  } catch {
    const textContent = "What you entered here is kept, but could not be filled in. Reload the page to try again.";
    content.prepend(Object.assign(document.createElement("p"), { className: "desk-note alert", textContent }));
    content.removeAttribute("aria-busy");
  }
  window.scrollTo(0, 0); // Messages are at the top.
}

// A box that confirms changes is ticked only on purpose, and only until the page is left.
function guardConfirmations() {
  document.addEventListener("click", (event) => {
    // The first click of a double click may have been on the page before this one.
    if (event.detail > 1 && event.target.closest(".desk-changes label")) event.preventDefault();
  });
  window.addEventListener("pagehide", () => {
    for (const box of document.querySelectorAll(".desk-changes input")) box.checked = false;
  });
}

function helpWithTicks() {
  const boxes = [...document.querySelectorAll("input[name^='tick-']")];

  const all = document.getElementById("desk-all");
  if (all) {
    all.hidden = false;
    all.addEventListener("change", () => {
      for (const box of boxes) {
        if (!all.checked || !("hasNote" in box.dataset)) box.checked = all.checked;
      }
    });
  }

  function confirmLeaving(event) {
    const count = boxes.filter((box) => box.checked).length;
    const question = `You have ticked ${count} on this page, and not requeued them. Leave, and drop the ticks?`;
    if (count && !window.confirm(question)) event.preventDefault();
  }
  for (const link of document.querySelectorAll(".desk-pages a, .desk-levels a, .desk-tile, .desk-clear")) {
    link.addEventListener("click", confirmLeaving);
  }
  document.querySelector(".desk-tools")?.addEventListener("submit", confirmLeaving); // Both forms.
}

async function start() {
  guardConfirmations();
  window.addEventListener("hashchange", store); // A jump is a step too.
  const hasText = [...document.querySelectorAll("textarea")].some((box) => box.value);
  if (copy) await showCopy();
  else if (hasText || new URLSearchParams(location.search).has("draft")) save();
  for (const type of ["input", "change"]) document.getElementById("desk-form")?.addEventListener(type, save);
  helpWithTicks();
}

start();

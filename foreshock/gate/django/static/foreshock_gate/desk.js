// Keeping unsent text across Back and Reload, and help with ticks. All else works without a script.
"use strict";

// What is typed is saved with this step of the tab's history, together with the forms' stamps.
// On a return to that step, the server is asked to keep it. See drafts.py.
// Sending a form leaves this copy in place, as the form may never arrive.
{
  const form = document.getElementById("desk-form");
  const saved = history.state?.deskFields;
  let hasCopy = false;

  function save() {
    const unplaced = document.querySelectorAll(".desk-draft [name]");
    const fields = [...(form ? new FormData(form) : []), ...[...unplaced].map((it) => [it.name, it.value])];
    history.replaceState({ deskFields: fields.filter(([name]) => name !== "csrfmiddlewaretoken") }, "");
    hasCopy = true;
  }

  if (saved) {
    const keep = document.getElementById("desk-keep");
    for (const [name, value] of saved) {
      keep.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
    }
    history.replaceState(null, ""); // The answer starts with no copy, so it isn't sent in a loop.
    keep.submit(); // The page is still loading, so this adds no step to the history.
  } else {
    const hasText = [...document.querySelectorAll("textarea")].some((box) => box.value);
    if (hasText || new URLSearchParams(location.search).has("draft")) save();
    form?.addEventListener("input", save);
    form?.addEventListener("change", save);
    window.addEventListener("hashchange", () => hasCopy && save()); // A jump is a step too.
  }
}

{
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

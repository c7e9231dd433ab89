// Keeping unsent text across Back and Reload, and help with ticks. All else works without a script.
"use strict";

// What is typed is saved with this step of the tab's history, together with the forms' stamps.
// On a return to that step, the server is asked to keep it. See drafts.py.
{
  const form = document.getElementById("desk-form");
  const saved = history.state?.deskFields;
  let hasTyped = false;

  function save() {
    const fields = [...new FormData(form)].filter(([name]) => name !== "csrfmiddlewaretoken");
    history.replaceState({ deskFields: fields }, "");
  }

  if (saved) {
    const keep = document.getElementById("desk-keep");
    for (const [name, value] of saved) {
      keep.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
    }
    history.replaceState(null, "");
    keep.submit(); // The page is still loading, so this adds no step to the history.
  } else if (form) {
    for (const type of ["input", "change"]) {
      form.addEventListener(type, () => {
        hasTyped = true;
        save();
      });
    }
    window.addEventListener("hashchange", () => hasTyped && save()); // A jump is a step too.
    form.addEventListener("submit", (event) => {
      if (event.submitter?.name === "action") history.replaceState(null, ""); // The server has it.
    });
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

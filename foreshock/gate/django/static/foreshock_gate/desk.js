// Help with the queue's ticks. All else works without JavaScript.
"use strict";
{
  const boxes = [...document.querySelectorAll("input[name^='tick-']")];

  const all = document.getElementById("desk-all");
  if (all) {
    all.hidden = false;
    all.addEventListener("change", () => {
      for (const box of boxes) box.checked = all.checked;
    });
  }

  function confirmLeaving(event) {
    const count = boxes.filter((box) => box.checked).length;
    const question = `You have ticked ${count} on this page, and not requeued them. Leave, and drop the ticks?`;
    if (count && !window.confirm(question)) event.preventDefault();
  }
  for (const link of document.querySelectorAll(".desk-pages a, .desk-tile, .desk-clear")) {
    link.addEventListener("click", confirmLeaving);
  }
  document.querySelector(".desk-tools").addEventListener("submit", confirmLeaving); // Both forms.
}

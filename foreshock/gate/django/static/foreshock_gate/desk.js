// The box in the queue's heading ticks every row. All else works without JavaScript.
"use strict";
{
  const all = document.getElementById("desk-all");
  if (all) {
    all.hidden = false;
    all.addEventListener("change", () => {
      for (const box of document.getElementsByName("selected")) box.checked = all.checked;
    });
  }
}

// Conveniences for selecting in long lists. The pages work without them.
const form = document.querySelector("form.selection:has(.select-all)");
if (form) {
  const all = form.querySelector(".select-all");
  const boxes = [...form.querySelectorAll("input[name=id]")];
  const ticked = () => boxes.filter((box) => box.checked).map((box) => box.value);

  const update = () => {
    const chosen = ticked().length;
    all.checked = chosen > 0 && chosen === boxes.length;
    all.indeterminate = chosen > 0 && chosen < boxes.length;
    form.querySelector("output").value = chosen ? `${chosen} selected` : "Select all";
    for (const button of form.querySelectorAll(".toolbar button")) button.disabled = !chosen;
    for (const count of form.querySelectorAll(".chosen")) {
      count.textContent = `${chosen} message${chosen === 1 ? "" : "s"}`;
    }
  };
  all.parentElement.hidden = false;
  all.disabled = boxes.length === 0;
  form.addEventListener("change", (event) => {
    if (event.target === all) for (const box of boxes) box.checked = all.checked;
    update();
  });
  // The buttons may be a hundred tab stops away from the row that was just ticked.
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.target.type !== "checkbox") return;
    event.preventDefault();
    form.querySelector(".toolbar button").focus();
  });

  // Browsers put ticks back by position, and new mail moves the rows. So the form turns that off,
  // and we put them back by id: after Back, and after an action that leads here again.
  let used = false;
  form.addEventListener("submit", (event) => (used = !!event.submitter.closest(".toolbar")));
  addEventListener("pagehide", () => {
    sessionStorage.list = JSON.stringify({ address: location.href, ids: ticked(), used, scrollY });
  });
  const left = JSON.parse(sessionStorage.list ?? "{}");
  const cameBack = performance.getEntriesByType("navigation")[0].type !== "navigate";
  const acted = document.querySelector(".notices");
  if (left.address === location.href && (cameBack || acted)) {
    const spent = left.used && !acted?.querySelector(".problem");
    for (const box of boxes) box.checked = !spent && left.ids.includes(box.value);
    if (acted) scrollTo(0, left.scrollY);
  }
  update();
}

// On the Check page, whichever of the text and the file came last is the one that is meant.
const sources = [...document.querySelectorAll("textarea[name=text], input[type=file]")];
for (const source of sources) {
  source.addEventListener("input", () => {
    for (const other of sources) if (other !== source) other.value = "";
  });
}

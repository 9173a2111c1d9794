// Conveniences for selecting in long lists. The pages work without them.
for (const form of document.querySelectorAll("form.selection")) {
  const all = form.querySelector(".select-all");
  const boxes = [...form.querySelectorAll("input[name=id]")];
  if (!all) continue;

  const update = () => {
    const chosen = boxes.filter((box) => box.checked).length;
    all.checked = chosen > 0 && chosen === boxes.length;
    all.indeterminate = chosen > 0 && chosen < boxes.length;
    form.querySelector("output").value = chosen ? `${chosen} selected` : "Select all";
    for (const button of form.querySelectorAll(".toolbar button")) button.disabled = !chosen;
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
  addEventListener("pageshow", update);
  update();
}

// A convenience for long lists: select all, and count the selection. Pages work without it.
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
  addEventListener("pageshow", update);
  update();
}

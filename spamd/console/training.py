"""List and undo batches of lessons."""

from flask import Blueprint, flash, render_template, request

from spamd.console.backend import backend
from spamd.console.forms import PAGE_SIZE, action
from spamd.store.ledger import Selection
from spamd.text import counted

pages = Blueprint("training", __name__)


@pages.get("/training")
def batches() -> str:
    teacher = backend().teacher
    selection = Selection(
        teacher=request.args.get("teacher") or None,
        user=request.args.get("user") or None,
        before=request.args.get("before", type=float),
    )
    found = teacher.batches(selection, PAGE_SIZE + 1)
    return render_template(
        "training.html",
        batches=found[:PAGE_SIZE],
        resume=found[PAGE_SIZE - 1].taught_at if len(found) > PAGE_SIZE else None,
        status=teacher.status(),
    )


@pages.post(f"/training/<int(max={2**63 - 1}):batch>/undo")
@action(then="/training")
def undo(batch: int) -> None:
    lessons = counted(backend().teacher.undo(Selection(batches=[batch])).lessons, "lesson")
    flash(f"Undid batch {batch}. The model is being rebuilt without its {lessons}.", "done")

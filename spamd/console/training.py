"""List, open and undo batches of lessons."""

from flask import Blueprint, abort, render_template, request

from spamd.console.backend import backend
from spamd.console.forms import PAGE_SIZE, action, tell
from spamd.store.ledger import Selection
from spamd.text import counted

_LARGEST_ID = 2**63 - 1

pages = Blueprint("training", __name__)


@pages.get("/training")
def batches() -> str:
    teacher = backend().teacher
    selection = Selection(
        teacher=request.args.get("teacher", "").strip() or None,
        user=request.args.get("user", "").strip() or None,
        before=request.args.get("before", type=float),
    )
    found = teacher.batches(selection, PAGE_SIZE + 1)
    return render_template(
        "training.html",
        batches=found[:PAGE_SIZE],
        resume=found[PAGE_SIZE - 1].taught_at if len(found) > PAGE_SIZE else None,
        status=teacher.status(),
    )


@pages.get(f"/training/<int(max={_LARGEST_ID}):batch>")
def lessons(batch: int) -> str:
    selection = Selection(batches=[batch])
    if not (batches := backend().teacher.batches(selection)):
        abort(404, "There is no such batch. It may have been undone.")
    return render_template("batch.html", batch=batches[0], **_page_of(selection))


@pages.get("/training/left-out")
def left_out() -> str:
    return render_template("left_out.html", **_page_of(Selection(), left_out=True))


@pages.post(f"/training/<int(max={_LARGEST_ID}):batch>/undo")
@action(then="/training")
def undo(batch: int) -> None:
    lessons = counted(backend().teacher.undo(Selection(batches=[batch])).lessons, "lesson")
    tell(f"Undid batch {batch}. The model is being rebuilt without its {lessons}")


def _page_of(selection: Selection, *, left_out: bool = False) -> dict[str, object]:
    before = min(max(request.args.get("before", _LARGEST_ID, int), 1), _LARGEST_ID)
    found = backend().teacher.lessons(selection, PAGE_SIZE + 1, before, left_out=left_out)
    resume = found[PAGE_SIZE - 1].id if len(found) > PAGE_SIZE else None
    return {"found": found[:PAGE_SIZE], "resume": resume}

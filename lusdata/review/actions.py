"""Carrying out an action under a person's name, refusing it if its clips have changed, and undoing it."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, get_type_hints

from pydantic import BaseModel, Field, TypeAdapter

from lusdata.errors import LusError
from lusdata.review.routes import Call, Saved, StaleError
from lusdata.review.state import Review
from lusdata.workspace import history
from lusdata.workspace.signoff import checked_person
from lusdata.workspace.undoing import revert
from lusdata.workspace.workspace import Edit, editing

MAX_UNDONE = 50


class Request(BaseModel):
    body: Any = None
    seen: dict[str, str] = {}
    place: str = Field("", max_length=2000)
    """The page's address, to which undoing returns."""


@dataclass(frozen=True)
class _Step:
    message: str
    place: str
    undo: Callable[[], object]
    versions: Mapping[str, str]
    """The `version` of each of its clips after the action."""
    forgettings: int


class Actions:
    def __init__(self) -> None:
        self._one_at_a_time = threading.Lock()
        self._steps: dict[str, deque[_Step]] = defaultdict(lambda: deque(maxlen=MAX_UNDONE))

    def last(self, person: str) -> str | None:
        """What this person would undo next."""
        return steps[-1].message if (steps := self._steps.get(person)) else None

    def perform(self, action: Callable[..., Saved], call: Call, request: Request) -> dict[str, object]:
        review, kind = call.review, get_type_hints(action).get("body")
        body = [TypeAdapter(kind).validate_python(request.body)] if kind else []
        edit = Edit(_who_may_save(call), lambda: _require_unchanged(review, request.seen))
        with self._one_at_a_time, editing(edit):
            edit.check()
            forgettings = _forgettings(review)
            saved = action(replace(call, seen=request.seen, edit=edit), *body)
            versions = {c: review.clips[c]["version"] for c in request.seen if c in review.clips}
            if edit.replaced and not saved.for_good:
                undo = saved.undo or (lambda: _revert(review, edit))
                self._steps[call.person].append(_Step(saved.message, request.place, undo, versions, forgettings))
        return {"message": saved.message, "result": saved.result, "versions": versions, "undo": self.last(call.person)}

    def undo(self, call: Call) -> dict[str, object]:
        review, person = call.review, _who_may_save(call)

        def check() -> None:
            if _forgettings(review) != step.forgettings:
                raise StaleError("That cannot be undone, since a patient has been forgotten in the meantime.")
            _require_unchanged(review, step.versions)

        with self._one_at_a_time, editing(Edit(person, check)):
            if not (steps := self._steps[person]):
                raise LusError("There is nothing to undo.")
            step = steps.pop()
            try:
                check()
                step.undo()
            except Exception as error:
                # A full disk can be put right, but a step that is out of date would block all those before it.
                if not isinstance(error, StaleError):
                    steps.append(step)
                raise
        return {"message": f"Undone: {step.message}", "place": step.place, "undo": self.last(person)}


def _who_may_save(call: Call) -> str:
    if not call.review.writable:
        raise LusError("This workspace is read-only, so nothing can be saved.", "Work on a writable copy.")
    return checked_person(call.person)


def _require_unchanged(review: Review, versions: Mapping[str, str]) -> None:
    clips = review.clips
    if any(clip_id not in clips or clips[clip_id]["version"] != version for clip_id, version in versions.items()):
        raise StaleError("Nothing was saved: this clip has changed since it was shown.", "Look at it again.")


def _forgettings(review: Review) -> int:
    return sum(version.kind is history.VersionKind.FORGETTING for version in history.read_log(review.workspace.root))


def _revert(review: Review, edit: Edit) -> None:
    with review.workspace.change() as change:
        revert(change, edit)
        change.commit("undid a save")

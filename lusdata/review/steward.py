"""The first screen, and what a steward does while watching a clip: sign, mask, exclude and restore.

The library's functions that write frames are imported when they are used, so that the app starts quickly.
"""

from functools import partial
from typing import TYPE_CHECKING

from pydantic import BaseModel
from starlette.responses import Response

from lusdata.audit.readiness import Chore, readiness
from lusdata.errors import LusError
from lusdata.manifests.schemas import CLIPS, FILES, LINKS, SIGNOFFS, SPLITS
from lusdata.review.checking import Checker
from lusdata.review.duplicates import suspected_pairs
from lusdata.review.pictures import Delivered
from lusdata.review.routes import Call, Routes, Saved
from lusdata.wording import count
from lusdata.workspace.signoff import sign_clips, unreviewed_clips, withdraw_signoff

if TYPE_CHECKING:
    from lusdata.stewardship.masking import Affected

routes = Routes()

_ADDRESSES = {
    None: "",
    Chore.SIGN: "#sign?show=waiting",
    Chore.RULE_ON_DUPLICATES: "#duplicates",
    Chore.RELEASE: "#held",
    Chore.WATCH: "#sign?show=unwatched",
}


class Watched(BaseModel):
    frames_sha256: str
    """A clip's `version` would not do, since a page carries that past its own saves, such as taking a mask off."""


class Mask(BaseModel):
    rect: tuple[int, int, int, int]


@routes.get("overview")
def overview(call: Call) -> object:
    """`audit=again` starts the audit, and `audit=changed` does if the workspace has changed since the last."""
    review, checker, asked = call.review, call.review.part(Checker), call.params.get("audit")
    if asked == "again" or (asked and not checker.is_current(call.workspace)):
        checker.start(call.workspace)
    running, report, clips = checker.running, checker.report, review.table(CLIPS)
    current = checker.is_current(call.workspace)
    # An earlier audit's errors stand until the next has finished, but its approval does not.
    findings = [found.as_finding() for found in report.findings] if report else None
    if (running or not current) and not any(finding.level == "error" for finding in findings or ()):
        findings = None
    unreviewed = unreviewed_clips(clips, review.table(SIGNOFFS))
    open_pairs = sum(not pair.settled for pair in suspected_pairs(review))
    result = readiness(clips, unreviewed, review.table(FILES, "status"), open_pairs, findings)
    steps = [
        {"title": step.title, "advice": review.worded(step.advice), "place": _ADDRESSES[step.chore]}
        for step in result.steps
    ]
    state = "running" if running else "failed" if checker.failed else "current" if current else "outdated"
    audit = {"state": state, "findings": report and report.findings, "not_checked": report and report.not_checked}
    return vars(result) | {"steps": steps, "audit": audit}


@routes.get("scenes/{clip_id}/{frames_sha256}")
def scenes(call: Call) -> Response:
    """The clip's overview: its sharpest parts, with one scene below the other."""
    from lusdata.audit.pictures import read_overview

    found = read_overview(call.workspace, call.clip["clip_id"], call.clip["frames_sha256"])
    return Response(found.png, media_type="image/png")


@routes.get("masks/{clip_id}")
def masks(call: Call) -> object:
    """The clip's masks that can be taken off."""
    from lusdata.stewardship.masking import removable_masks

    return removable_masks(call.workspace, call.clip["clip_id"])


@routes.action("sign")
def sign(call: Call, body: Watched) -> Saved:
    if body.frames_sha256 not in call.review.part(Delivered):
        raise LusError("A clip can be signed only once all its frames have been shown.")
    sign_clips({call.clip["clip_id"]: body.frames_sha256}, steward=call.person, workspace=call.workspace)
    return Saved("Signed")


@routes.action("unsign")
def unsign(call: Call) -> Saved:
    withdraw_signoff(call.clip["clip_id"], steward=call.person, workspace=call.workspace)
    return Saved("Sign-off withdrawn")


@routes.action("mask")
def mask(call: Call, body: Mask) -> Saved:
    from lusdata.stewardship.masking import mask_clips, unmask_clip

    clip, workspace = call.clip, call.workspace
    if clip["excluded"] or list(body.rect) in clip["masks_xyxy"]:
        raise LusError("That is erased already.")
    affected = mask_clips([clip["clip_id"]], [body.rect], workspace=workspace, removable=workspace.has_private)
    undo = partial(unmask_clip, clip["clip_id"], body.rect, workspace=workspace, keep_signoffs=True)
    return Saved("Masked", _to_recall(affected), undo, for_good=not workspace.has_private)


@routes.action("unmask")
def unmask(call: Call, body: Mask) -> Saved:
    from lusdata.stewardship.masking import mask_clips, unmask_clip

    clip_id, workspace = call.clip["clip_id"], call.workspace
    unmask_clip(clip_id, body.rect, workspace=workspace)
    return Saved(
        "Mask taken off", undo=partial(mask_clips, [clip_id], [body.rect], workspace=workspace, removable=True)
    )


@routes.action("exclude")
def exclude(call: Call) -> Saved:
    from lusdata.stewardship.masking import exclude_clips, restore_clips, restore_with_links

    def cohort() -> object:
        return call.workspace.stamp(SPLITS.path), [(c, clip["patient_id"]) for c, clip in call.review.clips.items()]

    def undo() -> None:
        # The search for duplicates is slow, and would find the same while the patients and their split are the same.
        if cohort() == before:
            restore_with_links(call.workspace, clip_ids, lambda _: links)
        else:
            restore_clips(clip_ids, workspace=call.workspace)

    if call.clip["excluded"]:
        raise LusError("That clip is excluded already.")
    clip_ids, before, links = [call.clip["clip_id"]], cohort(), call.review.table(LINKS)
    return Saved("Excluded", _to_recall(exclude_clips(clip_ids, workspace=call.workspace)), undo)


@routes.action("restore")
def restore(call: Call) -> Saved:
    from lusdata.stewardship.masking import exclude_clips, restore_clips

    restored = restore_clips([call.clip["clip_id"]], workspace=call.workspace)
    return Saved("Restored", undo=partial(exclude_clips, restored, workspace=call.workspace))


def _to_recall(affected: "Affected") -> list[str]:
    """What was made from the clip before. A copy's path is left out, since it may name a patient."""
    copies = dict.fromkeys(f"the {export.kind} of {export.time[:10]}" for export in affected.exports)
    return [*copies, *([count(len(affected.runs), "training run")] if affected.runs else [])]

"""The chest diagram: a protocol's zones and a patient's visits, and setting a clip's."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from lusdata.errors import LusError
from lusdata.identity.study_protocol import stated_protocol
from lusdata.identity.zones import DEFAULT_PROTOCOL, PROTOCOLS
from lusdata.manifests.schemas import CLIPS
from lusdata.manifests.table import Record
from lusdata.review.routes import Call, Routes, Saved
from lusdata.review.state import Review

routes = Routes()


class Described(BaseModel):
    zone: str | None = None
    visit_of: str | None = None
    phase: Literal["pre", "post", ""] | None = None


@routes.action("describe")
def describe(call: Call, body: Described) -> Saved:
    from lusdata.stewardship.describing_one import describe_clip

    describe_clip(call.clip["clip_id"], **body.model_dump(), workspace=call.workspace)
    if body.zone is not None:
        return Saved(f"Zone {body.zone}" if body.zone else "Zone taken away")
    return Saved(f"Visit called {body.phase}" if body.phase else "Visit set")


def described(call: Call, counts: Mapping[str, object]) -> dict[str, object]:
    """The diagram for the clip that is asked for, with this person's `counts` of the clips of its visit."""
    clip, names = call.clip, call.review.derived(_zone_names, CLIPS)
    size = next((size for size in PROTOCOLS if str(size) == call.params.get("zones")), None)
    size = size or _likely_protocol(call.review, names)
    protocol, meant = PROTOCOLS[size], _reading(size, names)
    # A zone is stored as the other clips name it.
    spelling = {meant[name]: name for name in reversed(names) if name in meant}
    place = {zone: code[1:] for code, zone in reversed(list(protocol.places.items()))}
    theirs, of_visit = _clips_of_patient(call), [other for other in clips_of_visit(call) if not other["excluded"]]

    def shown(zone: str) -> Record:
        clip_ids = [other["clip_id"] for other in of_visit if meant.get(other["site"]) == zone]
        count = next((counts[clip_id] for clip_id in clip_ids if clip_id in counts), None)
        return {"zone": zone, "name": spelling.get(zone, zone), "place": place[zone]} | {
            "here": meant.get(clip["site"]) == zone,
            "scanned": bool(clip_ids),
            "count": count,
        }

    visits = {other["visit"]: other for other in theirs if other["visit"]}
    return {
        "protocol": size,
        "zones": [shown(zone) for zone in protocol.numbered],
        "phase": clip["phase"],
        "visits": [
            {name: one[name] for name in ("clip_id", "visit_order", "phase")}
            | {"here": visit == clip["visit"], "clips": sum(other["visit"] == visit for other in theirs)}
            for visit, one in sorted(visits.items(), key=lambda item: (item[1]["visit_order"] or len(theirs), item[0]))
        ],
    }


def clips_of_visit(call: Call) -> list[Record]:
    """With the clip itself. As in a score, a patient's clips that name no visit are taken as one."""
    visit = call.clip["visit"]
    return [other for other in _clips_of_patient(call) if other["visit"] == visit]


def _clips_of_patient(call: Call) -> list[Record]:
    patient_id = call.clip["patient_id"]
    return [other for other in call.review.clips.values() if other["patient_id"] == patient_id]


def _zone_names(review: Review) -> list[str]:
    """The names that the clips have for their zones, the commonest first."""
    return [name for name, _ in Counter(review.table(CLIPS, "site")["site"].dropna().tolist()).most_common()]


def _reading(size: int, names: list[str]) -> dict[str, str]:
    with suppress(LusError):
        return PROTOCOLS[size].read(names).zones
    return {name: name for name in names}


def _likely_protocol(review: Review, names: list[str]) -> int:
    """The built-in protocol that the study has named, or else the usual one, unless another has more of these zones."""
    with suppress(LusError):
        if isinstance(stated := stated_protocol(review.workspace), int):
            return stated
    sizes = DEFAULT_PROTOCOL, *PROTOCOLS
    return max(sizes, key=lambda size: sum(zone in PROTOCOLS[size].zones for zone in _reading(size, names).values()))

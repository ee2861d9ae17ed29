"""Whose work each labelled frame is: the labeller's, or still a model's."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from lusdata.labels.guesses import Drawing, recognised
from lusdata.labels.labellers import UNNAMED, Attribution
from lusdata.labels.placing import Placed
from lusdata.labels.problems import Problems
from lusdata.labels.work import Review, Work

_log = logging.getLogger(__name__)


def attribute(
    placed: Iterable[Placed],
    attribution: Attribution,
    drawings: Mapping[int, Sequence[Drawing]],
    work: Work,
    problems: Problems,
) -> tuple[Work, set[tuple[int, str]]]:
    """The new work, and the part of it whose labeller the user or the file vouches for."""
    new: Work = {}
    first: dict[tuple[int, str], Placed] = {}
    vouched, contested = set(), set()
    for item in placed:
        name, review = _review(item, attribution, drawings.get(item.frame_id, ()), work)
        key = (item.frame_id, name)
        earlier = first.setdefault(key, item)
        if new.setdefault(key, review).shapes != review.shapes:
            # Public sets hold byte-identical pictures that were labelled twice.
            if len({earlier.match.origin, item.match.origin} - {""}) == 2:
                _log.warning("%s is a copy of %s with other labels. The first are kept.", item.picture, earlier.picture)
            else:
                contested.add(key)
                problems.impossible.append(
                    f"{item.picture} in {item.picture.file} is the frame that {earlier.picture} in "
                    f"{earlier.picture.file} labels differently; import each rater's work by itself."
                )
        if attribution.labeller or (item.picture.labeller and not item.picture.exported and name != UNNAMED):
            vouched.add(key)
    return {key: review for key, review in new.items() if key not in contested}, vouched


def _review(item: Placed, attribution: Attribution, drawings: Sequence[Drawing], work: Work) -> tuple[str, Review]:
    picture, shapes = item.picture, item.shapes
    name = attribution.name(picture.labeller)
    # An export says what its own labeller was, which is no evidence that the next one is a person.
    inherited = picture.exported and name != picture.labeller and picture.labeller_kind == "human"
    kind = attribution.kind_of(name, "" if inherited else picture.labeller_kind)
    earlier = work.get((item.frame_id, name))
    if earlier and earlier.shapes == shapes and attribution.kind is None:
        return name, earlier
    if picture.exported and attribution.labeller is None and attribution.kind is None:
        return name, Review(kind, shapes)
    others = [drawing for drawing in drawings if drawing[0].guessed_by != name]
    if others and kind != "model":
        shapes, unedited = recognised(shapes, others)
    else:
        unedited = Review(kind, shapes).only_guesses
    if not unedited:
        return name, Review(kind, shapes)
    # Nothing shows that anyone opened this frame, so without a labeller it is the model's alone.
    model, own = shapes[0].guessed_by, Review("model", tuple(replace(shape, guessed_by="") for shape in shapes))
    if name == UNNAMED and earlier is None and work.get((item.frame_id, model), own) == own:
        return model, own
    return name, Review("model", shapes)

"""What a clip's licence lets us do with its frames, which are derivatives: cropped, scaled and masked."""

import re
from dataclasses import dataclass

import pandas as pd

POCUS_CREDIT = (
    "Born et al. (2021), Accelerating Detection of Lung Pathologies with Explainable Ultrasound Image Analysis, "
    "Applied Sciences 11(2), 672, doi:10.3390/app11020672"
)

_CREATIVE_COMMONS = re.compile(r"ccby(?P<nc>nc)?(?P<last>sa|nd)?(?P<version>[1-4][05])?(international)?")
_PUBLIC_DOMAIN = re.compile(r"cc0(10)?|publicdomain")


@dataclass(frozen=True)
class Terms:
    name: str
    refusal: str | None = None
    """Why the frames may not be shared; None if they may."""
    conditions: tuple[str, ...] = ()
    url: str | None = None


OWN_DATA = Terms("own data")


def terms_of(licence: str | None) -> Terms:
    """No licence means the group's own data. One that is not recognised forbids sharing."""
    if licence is None:
        return OWN_DATA
    letters = re.sub(r"[\W_]+", "", licence.casefold())
    if letters == "none":
        return Terms("none", refusal="no licence was granted")
    if _PUBLIC_DOMAIN.fullmatch(letters):
        return Terms("public domain", url="https://creativecommons.org/publicdomain/zero/1.0/")
    if not (parts := _CREATIVE_COMMONS.fullmatch(letters)):
        return Terms(licence, refusal="the licence is not one that lus recognises")
    code = "-".join(filter(None, ["by", parts["nc"], parts["last"]]))
    version = ".".join(parts["version"] or "")
    name = f"CC {code.upper()} {version}".strip()
    if parts["last"] == "nd":
        return Terms(name, refusal="the licence allows no derivatives, and frames are derivatives")
    conditions = (
        "give credit and say that the pictures were changed",
        *(["no commercial use"] if parts["nc"] else []),
        *(["share adaptations under the same licence"] if parts["last"] else []),
    )
    url = f"https://creativecommons.org/licenses/{code}/{version}/" if version else None
    return Terms(name, conditions=conditions, url=url)


def clips_by_terms(clips: pd.DataFrame) -> dict[Terms, list[str]]:
    """The ids of the clips that are not excluded, under each of their licences."""
    groups: dict[Terms, list[str]] = {}
    for clip_id, source, licence in clips.loc[~clips["excluded"], ["clip_id", "source", "licence"]].to_numpy():
        # A public data set is never the group's own.
        missing = "none" if source == "pocus" else None
        groups.setdefault(terms_of(missing if pd.isna(licence) else licence), []).append(clip_id)
    return dict(sorted(groups.items(), key=lambda group: group[0].name))

"""The data sheet that goes with a share."""

from collections.abc import Mapping
from datetime import date

import jinja2
import pandas as pd

from lusdata.manifests.schemas import ANNOTATIONS, CLIPS, FRAMES, RATINGS, REVIEWS, SIGNOFFS, SPLITS
from lusdata.manifests.table import Manifest
from lusdata.wording import markdown_text
from lusdata.workspace.cohort import NO_SPLIT
from lusdata.workspace.licences import POCUS_CREDIT, Terms, clips_by_terms
from lusdata.workspace.signoff import unreviewed_clips

DATASHEET = "DATASHEET.md"


def datasheet(tables: Mapping[Manifest, pd.DataFrame], *, name: str, left_out: Mapping[str, int]) -> str:
    """`left_out` counts the clips that stay behind for each reason."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"number": "{:,}".format, "text": markdown_text}
    clips = tables[CLIPS].merge(tables[SPLITS][["patient_id", "split"]], how="left")
    clips = clips.fillna({"split": NO_SPLIT, "scanner": "not recorded"})
    labels = pd.concat(
        tables[manifest][["labeller", "labeller_kind"]].assign(table=manifest.name)
        for manifest in (REVIEWS, ANNOTATIONS, RATINGS)
    )
    return environment.get_template("datasheet.md.jinja").render(
        name=name,
        today=date.today(),
        total=_sizes(clips.assign(all=""), ["all"])[0],
        sources=_sizes(clips, ["source", "scanner"]),
        splits=_sizes(clips, ["split"]),
        other_modes=int((clips["mode"] != "b_mode").sum()),
        blank_frames=int(tables[FRAMES]["blank"].sum()),
        labellers=[
            (*who, own["table"].value_counts().to_dict()) for who, own in labels.groupby(["labeller", "labeller_kind"])
        ],
        licences=_licences(clips),
        pocus_credit=POCUS_CREDIT if (clips["source"] == "pocus").any() else None,
        unreviewed=len(unreviewed_clips(clips, tables[SIGNOFFS])),
        left_out=left_out,
        manifests=list(tables),
    )


def _sizes(clips: pd.DataFrame, by: list[str]) -> list[dict[str, object]]:
    return [
        dict(zip(by, values, strict=True))
        | {"patients": own["patient_id"].nunique(), "clips": len(own), "frames": own["n_frames"].sum()}
        for values, own in clips.groupby(by)
    ]


def _licences(clips: pd.DataFrame) -> list[tuple[Terms, list[str], int]]:
    return [
        (terms, sorted(set(clips.loc[clips["clip_id"].isin(clip_ids), "source"])), len(clip_ids))
        for terms, clip_ids in clips_by_terms(clips).items()
    ]

"""The whole of `lus split`."""

from collections.abc import Collection
from dataclasses import asdict, dataclass

import pandas as pd

from lusdata.curation.duplicates import find_duplicates
from lusdata.curation.duplicates.dismissals import ClipPair, with_dismissals
from lusdata.curation.splits.assign import assign, describe_patients
from lusdata.curation.splits.bridges import explain_leaks, moved_to_train, with_duplicates
from lusdata.curation.splits.settings import SplitSettings, resolve_settings
from lusdata.disk import StrPath
from lusdata.display import Displayed
from lusdata.errors import LusError
from lusdata.manifests.schemas import CLIPS, FINGERPRINTS, LINKS, PATIENTS, SPLITS
from lusdata.workspace.cohort import FILL_SPLITS, PLACE_UNKNOWN, SIDES, leaks
from lusdata.workspace.runs import runs_using
from lusdata.workspace.workspace import Workspace


@dataclass(frozen=True)
class SplitSize:
    """Frames are those of B-mode clips that are not excluded."""

    patients: int
    frames: int
    labelled_frames: int
    b_lines: int


@dataclass(frozen=True)
class SplitResult(Displayed):
    settings: SplitSettings
    splits: dict[str, SplitSize]
    folds: tuple[SplitSize, ...]
    added: int
    """Patients who were in no split before."""
    moved: tuple[str, ...]
    """Patients who changed sides or folds."""
    unknown: int
    """Patients left out because nobody knows who they are."""
    duplicates: tuple[ClipPair, ...]
    """Clips of two patients that show one recording."""
    invalidated_runs: tuple[str, ...]
    """Runs that used a patient who moved."""
    warnings: tuple[str, ...]


def split_by_patient(
    *,
    workspace: StrPath = ".",
    seed: int | None = None,
    pretrain_share: float | None = None,
    test_share: float | None = None,
    val_share: float | None = None,
    folds: int | None = None,
    reshuffle: bool = False,
    move_to_train: bool = False,
    dismiss: Collection[ClipPair] = (),
    undismiss: Collection[ClipPair] = (),
) -> SplitResult:
    """Search for duplicates, then give a split to each known patient who has none, keeping linked patients together.

    The seed, shares and folds are those of `SplitSettings`. One that is left out is what the split was made with.

    Args:
        reshuffle: Assign everyone afresh. Without it, other settings than the split's own are an error.
        move_to_train: Move linked patients who lie on two sides to the training side. Without it they are an error,
            and their link is stored so that training refuses the split.
        dismiss: Pairs of clip ids that are two recordings, whatever the search finds. They are remembered.
        undismiss: Pairs to take off that list.
    """
    opened = Workspace.open(workspace)
    opened.require_clips()
    asked = {"pretrain_share": pretrain_share, "test_share": test_share, "val_share": val_share}
    with opened.change() as change:
        before = opened.read(SPLITS)
        settings = resolve_settings(before, asked | {"seed": seed, "folds": folds}, reshuffle=reshuffle)
        change.write(FINGERPRINTS, with_dismissals(opened.read(FINGERPRINTS), dismiss=dismiss, undismiss=undismiss))
        change.commit("changed the dismissed duplicates")

        duplicates = find_duplicates(opened)
        links = with_duplicates(opened.read(LINKS), duplicates)
        change.write(LINKS, links)
        patients = describe_patients(opened, links)
        unknown = len(opened.read(PATIENTS, ["patient_id"])) - len(patients)
        if patients.empty:
            raise LusError(opened.advice(f"No clip has a known patient, so there is no one to split. {PLACE_UNKNOWN}"))

        before = before[before["patient_id"].isin(patients.index)]
        kept = before.head(0) if reshuffle else moved_to_train(before, links) if move_to_train else before
        if leaks(kept, links):
            change.commit("found links that bridge the split")
            raise LusError(explain_leaks(kept, links, duplicates))

        table = assign(patients, kept, settings)
        moved = _moved(before, table)
        clips = opened.read(CLIPS, ["clip_id", "patient_id"])
        invalidated = runs_using(opened, set(clips.loc[clips["patient_id"].isin(moved), "clip_id"])) if moved else []
        added = len(table) - len(before)
        change.write(SPLITS, table[["split", "fold"]].reset_index().assign(**asdict(settings)))
        change.commit(f"split by patient with seed {settings.seed}: {added} added, {len(moved)} moved")

    sizes = {split: _size(table[table["split"] == split]) for split in SIDES}
    return SplitResult(
        settings=settings,
        splits=sizes,
        folds=tuple(_size(table[table["fold"] == fold]) for fold in range(settings.folds)),
        added=added,
        moved=moved,
        unknown=unknown,
        duplicates=tuple(zip(duplicates["clip_id"], duplicates["other_clip_id"], strict=True)),
        invalidated_runs=tuple(invalidated),
        warnings=tuple(map(opened.advice, _warnings(sizes, settings, unknown))),
    )


def _moved(before: pd.DataFrame, table: pd.DataFrame) -> tuple[str, ...]:
    both = before.join(table[["split", "fold"]].add_suffix("_now"), on="patient_id")
    other_side = both["split"].map(SIDES) != both["split_now"].map(SIDES)
    other_fold = (both["fold"] != both["fold_now"]).fillna(False)
    return tuple(both.loc[other_side | other_fold, "patient_id"])


def _size(members: pd.DataFrame) -> SplitSize:
    return SplitSize(len(members), *(int(members[name].sum()) for name in ("frames", "labelled_frames", "b_lines")))


def _warnings(sizes: dict[str, SplitSize], settings: SplitSettings, unknown: int) -> tuple[str, ...]:
    warnings = []
    if unknown:
        warnings.append(f"Unknown patients join no split, and there are {unknown:,}. {PLACE_UNKNOWN}")
    if empty := [split for split in settings.fine_tuning_shares if not sizes[split].patients]:
        warnings.append(f"No patient is in {' or '.join(empty)}. {FILL_SPLITS}")
    held_out = [split for split in settings.fine_tuning_shares if split != "train" and split not in empty]
    if any(size.b_lines for size in sizes.values()) and (bare := [s for s in held_out if not sizes[s].b_lines]):
        warnings.append(
            f"No B-line is labelled in {' or '.join(bare)}. Label more of those patients (`lus labels select`), "
            "or balance the labels that there are with --reshuffle."
        )
    return tuple(warnings)

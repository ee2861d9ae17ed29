"""`split_by_patient`: link duplicates, refuse or mend a split that leaks, then place the new patients."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass

import pandas as pd

from lusdata.advice import Advice, Command, Option, Placeholder
from lusdata.curation.duplicates import find_duplicates
from lusdata.curation.duplicates.dismissals import ClipPair, with_dismissals
from lusdata.curation.duplicates.rulings import with_duplicates
from lusdata.curation.splits.assign import assign, describe_patients
from lusdata.curation.splits.settings import SplitSettings, resolve_settings
from lusdata.disk import StrPath
from lusdata.display import Displayed
from lusdata.errors import LusError
from lusdata.identity.patients import header_links
from lusdata.manifests.schemas import CLIPS, FINGERPRINTS, LINKS, PATIENTS, SPLITS, LinkReason, Split
from lusdata.workspace.cohort import FILL_SPLITS, PLACE_UNKNOWN, SIDES, leaks, linked_groups
from lusdata.workspace.runs import runs_using
from lusdata.workspace.workspace import Workspace

_MAX_SHOWN = 10


@dataclass(frozen=True)
class SplitSize:
    """What a split or a fold holds. Only the frames of B-mode clips that are not excluded count."""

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
    warnings: tuple[Advice, ...]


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

    >>> result = lusdata.split_by_patient(workspace="study", folds=2)
    >>> list(result.splits), len(result.folds), result.moved
    (['pretrain', 'train', 'val', 'test'], 2, ())
    """
    opened = Workspace.open(workspace)
    opened.require_clips()
    place_unknown = PLACE_UNKNOWN if opened.has_private else PLACE_UNKNOWN.for_shared_copy()
    asked = {"pretrain_share": pretrain_share, "test_share": test_share, "val_share": val_share}
    with opened.change() as change:
        before = opened.read(SPLITS)
        settings = resolve_settings(before, asked | {"seed": seed, "folds": folds}, reshuffle=reshuffle)
        if dismiss or undismiss:
            change.write(FINGERPRINTS, with_dismissals(opened.read(FINGERPRINTS), dismiss=dismiss, undismiss=undismiss))
            change.commit("changed the dismissed duplicates")

        duplicates = find_duplicates(opened)
        links = with_duplicates(opened.read(LINKS), duplicates)
        if opened.has_private:  # An earlier release may have drawn fewer links from the same headers.
            links = pd.concat([links, header_links(opened)]).drop_duplicates(list(LINKS.key))
        change.write(LINKS, links)
        patients = describe_patients(opened, links)
        if patients.empty:
            raise LusError("No clip has a known patient, so there is no one to split.", place_unknown)
        unknown = len(opened.read(PATIENTS, ["patient_id"])) - len(patients)

        before = before[before["patient_id"].isin(patients.index)]
        kept = before.head(0) if reshuffle else _moved_to_train(before, links) if move_to_train else before
        if leaks(kept, links):
            change.commit("found links that bridge the split")
            raise _leak_error(kept, links, duplicates)

        table = assign(patients, kept, settings)
        added, moved = len(table) - len(before), _moved(before, table)
        clips = opened.read(CLIPS, ["clip_id", "patient_id"])
        invalidated = runs_using(opened, set(clips.loc[clips["patient_id"].isin(moved), "clip_id"])) if moved else []
        change.write(SPLITS, table[["split", "fold"]].reset_index().assign(**asdict(settings)))
        change.commit(f"split by patient with seed {settings.seed}: {added} added, {len(moved)} moved")

    sizes = {split: _size(table[table["split"] == split]) for split in SIDES}
    left_out = [Advice.joined([f"Unknown patients join no split, and there are {unknown:,}.", place_unknown])]
    return SplitResult(
        settings=settings,
        splits=sizes,
        folds=tuple(_size(table[table["fold"] == fold]) for fold in range(settings.folds)),
        added=added,
        moved=moved,
        unknown=unknown,
        duplicates=tuple(zip(duplicates["clip_id"], duplicates["other_clip_id"], strict=True)),
        invalidated_runs=tuple(invalidated),
        warnings=(*(left_out if unknown else ()), *_shortage_warnings(sizes, settings)),
    )


def _moved_to_train(splits: pd.DataFrame, links: pd.DataFrame) -> pd.DataFrame:
    """The `splits` manifest with each leaking group in one fold, and on the training side if it lay on two."""
    splits = splits.set_index("patient_id")
    for group in leaks(splits.reset_index(), links):
        if len(set(group.values())) > 1:
            splits.loc[[patient for patient in group if group[patient] != Split.PRETRAIN], "split"] = Split.TRAIN
        splits.loc[list(group), "fold"] = splits.loc[list(group), "fold"].min()
    return splits.reset_index()


def _leak_error(splits: pd.DataFrame, links: pd.DataFrame, duplicates: pd.DataFrame) -> LusError:
    """Name each leaking group, what links its patients, and the ways out."""
    group_of, found = linked_groups(links), leaks(splits, links)
    folds = {patient: f", fold {fold}" for patient, fold in splits[["patient_id", "fold"]].dropna().to_numpy()}
    lines, has_copies = ["Linked patients lie on two sides of the split, and training will refuse it:"], False
    for group in found[:_MAX_SHOWN]:
        name = group_of[next(iter(group))]
        lines.append("  " + ", ".join(f"{one} ({split}{folds.get(one, '')})" for one, split in group.items()))
        their_links = links[(links["patient_id"].map(group_of) == name) & (links["reason"] != LinkReason.DUPLICATE)]
        for one, other, reason, *_ in their_links.head(_MAX_SHOWN).to_numpy():
            lines.append(f"    {one} and {other}: {reason.replace('_', ' ')}")
        copies = duplicates[duplicates["patient_id"].map(group_of) == name]
        for clip, other_clip, one, other, _ in copies.head(_MAX_SHOWN).to_numpy():
            lines.append(f"    {one} and {other}: one recording, {clip}:{other_clip}")
            has_copies = True
    if len(found) > _MAX_SHOWN:
        lines.append(f"  and {len(found) - _MAX_SHOWN} more groups")
    ways = [Advice("{} moves these patients to the training side, and one fold", Command.SPLIT(move_to_train=True))]
    if has_copies:
        exclude, dismiss = Command.CLIPS_EXCLUDE(Placeholder("CLIP")), Command.SPLIT(dismiss=Placeholder("CLIP:CLIP"))
        ways += [
            Advice("{} drops a copy that was filed under the wrong patient; then split again", exclude),
            Advice("{} if they are two recordings; {} shows them", dismiss, Command.REVIEW),
        ]
    ways.append(Advice("{} assigns everyone afresh", Command.SPLIT(reshuffle=True)))
    return LusError(Advice.joined([*lines, Advice.joined(["Ways out:", *ways], "\n  ")], "\n"))


def _moved(before: pd.DataFrame, table: pd.DataFrame) -> tuple[str, ...]:
    both = before.join(table[["split", "fold"]].add_suffix("_now"), on="patient_id")
    other_side = both["split"].map(SIDES) != both["split_now"].map(SIDES)
    other_fold = (both["fold"] != both["fold_now"]).fillna(False)
    return tuple(both.loc[other_side | other_fold, "patient_id"])


def _size(members: pd.DataFrame) -> SplitSize:
    return SplitSize(len(members), *(int(members[name].sum()) for name in ("frames", "labelled_frames", "b_lines")))


def _shortage_warnings(sizes: dict[str, SplitSize], settings: SplitSettings) -> Iterator[Advice]:
    """Warn of splits that have no patient, and of held-out ones that have no B-line."""
    if empty := [split for split in settings.fine_tuning_shares if not sizes[split].patients]:
        yield Advice.joined([f"No patient is in {' or '.join(empty)}.", FILL_SPLITS])
    held_out = [split for split in settings.fine_tuning_shares if split != Split.TRAIN and split not in empty]
    no_b_lines = [split for split in held_out if not sizes[split].b_lines]
    if any(size.b_lines for size in sizes.values()) and no_b_lines:
        yield Advice(
            "No B-line is labelled in {}. Label more of those patients ({}), "
            "or balance the labels that there are with {}.",
            " or ".join(no_b_lines),
            Command.LABELS_SELECT,
            Option("reshuffle", True),
        )

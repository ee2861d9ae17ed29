"""Links between patients, and what to do when they bridge two sides of a split."""

import pandas as pd

from lusdata.manifests.schemas import LINKS
from lusdata.workspace.cohort import leaks, linked_groups

_MAX_SHOWN = 10


def with_duplicates(links: pd.DataFrame, duplicates: pd.DataFrame) -> pd.DataFrame:
    """The `links` manifest with its `duplicate` rows made afresh: the closest pair of clips for two patients."""
    closest = duplicates.sort_values(["similarity", "clip_id", "other_clip_id"], ascending=[False, True, True])
    closest = closest.drop_duplicates(["patient_id", "other_patient_id"]).assign(reason="duplicate")
    return LINKS.rows([*LINKS.records(links[links["reason"] != "duplicate"]), *LINKS.records(closest)])


def moved_to_train(splits: pd.DataFrame, links: pd.DataFrame) -> pd.DataFrame:
    """The `splits` manifest with each leaking group on the training side, and in one fold."""
    splits = splits.set_index("patient_id")
    for group in leaks(splits.reset_index(), links):
        members = list(group)
        if {"pretrain", "train"} & set(group.values()) or len(set(group.values())) > 1:
            splits.loc[[patient for patient in members if group[patient] != "pretrain"], "split"] = "train"
        splits.loc[members, "fold"] = splits.loc[members, "fold"].min()
    return splits.reset_index()


def explain_leaks(splits: pd.DataFrame, links: pd.DataFrame, duplicates: pd.DataFrame) -> str:
    """Each leaking group, what ties it together, and the ways out."""
    roots, found = linked_groups(links), leaks(splits, links)
    folds = splits.dropna(subset="fold").set_index("patient_id")["fold"]
    place = {patient: f", fold {fold}" for patient, fold in folds.items()}
    lines, matched = ["Linked patients lie on two sides of the split, and training will refuse it:"], False
    for group in found[:_MAX_SHOWN]:
        root = roots[next(iter(group))]
        lines.append("  " + ", ".join(f"{one} ({split}{place.get(one, '')})" for one, split in group.items()))
        ties = links[(links["patient_id"].map(roots) == root) & (links["reason"] != "duplicate")]
        for tie in ties.head(_MAX_SHOWN).itertuples():
            lines.append(f"    {tie.patient_id} and {tie.other_patient_id}: {str(tie.reason).replace('_', ' ')}")
        for match in duplicates[duplicates["patient_id"].map(roots) == root].head(_MAX_SHOWN).itertuples():
            matched = True
            lines.append(
                f"    {match.patient_id} and {match.other_patient_id}: "
                f"one recording, {match.clip_id}:{match.other_clip_id}"
            )
    if len(found) > _MAX_SHOWN:
        lines.append(f"  and {len(found) - _MAX_SHOWN} more groups")
    lines += ["Ways out:", "  `lus split --move-to-train` moves these patients to the training side, and one fold"]
    if matched:
        lines += [
            "  `lus clips exclude CLIP` drops a copy that was filed under the wrong patient; then split again",
            "  `lus split --dismiss CLIP:CLIP` if they are two recordings; `lus audit --html FILE` shows them",
        ]
    return "\n".join([*lines, "  `lus split --reshuffle` assigns everyone afresh"])

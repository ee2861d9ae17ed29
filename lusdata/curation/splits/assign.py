"""Which split and fold each group of linked patients gets."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lusdata.curation.splits.balance import deal
from lusdata.curation.splits.settings import SplitSettings
from lusdata.errors import LusError
from lusdata.manifests.schemas import CLIPS, PATIENTS
from lusdata.workspace.cohort import UNKNOWN_IDENTITIES, linked_groups, usable_frames
from lusdata.workspace.labels import chosen_labels
from lusdata.workspace.workspace import Workspace

# For each amount: how much its balance counts, and how much it costs for a split to have none of it.
_BALANCE = {
    "labelled_frames": (8, 300),
    "b_lines": (2, 100),
    "patients": (1, 1000),
    "frames": (0.25, 0),
    "pocus": (0.25, 0),
    # Spread over the folds, so that holding one out leaves patients to validate on.
    "val": (1, 10),
}
_AMOUNTS = list(_BALANCE)


def describe_patients(workspace: Workspace, links: pd.DataFrame) -> pd.DataFrame:
    """The known patients, indexed by id, with their `group`, whether they are the `hospital`'s, and their amounts."""
    patients = workspace.read(PATIENTS).set_index("patient_id")
    patients = patients[~patients["identity"].isin(UNKNOWN_IDENTITIES)]
    frames, labels = usable_frames(workspace), chosen_labels(workspace)
    amounts = pd.DataFrame(
        {
            "frames": 1,
            "labelled_frames": frames["frame_id"].isin(labels.reviews["frame_id"]),
            "b_lines": frames["frame_id"].map(labels.annotations["image_id"].value_counts()).fillna(0),
        }
    )
    table = amounts.groupby(frames["patient_id"]).sum().reindex(patients.index, fill_value=0).astype(int)
    # A patient with nothing to learn from or to test on fills no share.
    table["patients"] = (table["frames"] > 0).astype(int)
    table["pocus"] = table["patients"] * (patients["source"] == "pocus")
    table["hospital"] = table["patients"] - table["pocus"]
    table["is_pocus"] = patients["source"] == "pocus"
    # Pseudonyms depend on the key. Naming a group by a clip gives the same files the same split in any workspace.
    ids = patients.index.to_series()
    clips = workspace.read(CLIPS, ["clip_id", "patient_id"]).sort_values("clip_id").drop_duplicates("patient_id")
    first_clip = clips.set_index("patient_id")["clip_id"].reindex(patients.index).fillna(ids)
    roots = linked_groups(links)
    table["group"] = first_clip.groupby(ids.map(lambda patient: roots.get(patient, patient))).transform("min")
    return table


def assign(patients: pd.DataFrame, kept: pd.DataFrame, settings: SplitSettings) -> pd.DataFrame:
    """`patients` with a `split` and a `fold` each. Those in `kept`, rows of `splits` that do not leak, stay put."""
    rng = np.random.default_rng(settings.seed)
    table = patients.join(kept.set_index("patient_id")[["split", "fold"]]).astype({"split": object}).assign(val=0)
    # Only `pretrain` and `train` can share a group; a newcomer to such a group joins `train`.
    placed = table.dropna(subset="split").sort_values("split").groupby("group")["split"].last()
    table["split"] = table["split"].where(table["split"].notna(), table["group"].map(placed))

    for choose in (_pretrain_groups, _fine_tuning_groups):
        table["split"] = table["split"].where(table["split"].notna(), table["group"].map(choose(table, settings, rng)))
    table["val"] = table["patients"] * (table["split"] == "val")
    table["fold"] = table["group"].map(_folds(table, settings.folds, rng)).astype("Int32")
    return table


def _waiting_groups(table: pd.DataFrame) -> pd.DataFrame:
    by_group = table[table["split"].isna()].groupby("group")
    return by_group[[*_AMOUNTS, "hospital"]].sum().assign(all_pocus=by_group["is_pocus"].all())


def _pretrain_groups(table: pd.DataFrame, settings: SplitSettings, rng: np.random.Generator) -> dict[str, str]:
    waiting = _waiting_groups(table)
    unlabelled = waiting[waiting["labelled_frames"] == 0]
    chosen = list(unlabelled.index[unlabelled["all_pocus"]])

    room = math.floor(settings.pretrain_share * table["hospital"].sum() + 1e-9)
    room -= table.loc[table["split"] == "pretrain", "hospital"].sum()
    # A tiny cohort keeps one group for each fine-tuning split.
    others = table[(table["split"] != "pretrain") & (table["patients"] > 0) & ~table["group"].isin(chosen)]
    spare = others["group"].nunique() - len(settings.fine_tuning_shares)
    candidates = unlabelled[unlabelled["hospital"] > 0].sample(frac=1, random_state=rng)
    for group, size in candidates.sort_values("pocus", ascending=False, kind="stable")["hospital"].items():
        if size <= room and spare > 0:
            chosen.append(group)
            room, spare = room - size, spare - 1
    return dict.fromkeys(chosen, "pretrain")


def _fine_tuning_groups(table: pd.DataFrame, settings: SplitSettings, rng: np.random.Generator) -> dict[str, str]:
    shares = settings.fine_tuning_shares
    held = table.groupby("split")[_AMOUNTS].sum().reindex([*shares, "pretrain"], fill_value=0)
    # Labels that came later to `pretrain` patients are training labels.
    held.loc[["train"], ["labelled_frames", "b_lines"]] += held.loc[["pretrain"], ["labelled_frames", "b_lines"]].values
    waiting = _waiting_groups(table)
    bins = _deal(waiting, held.drop("pretrain"), list(shares.values()), rng)
    return dict(zip(waiting.index, np.array(list(shares))[bins].tolist(), strict=True))


def _folds(table: pd.DataFrame, n_folds: int, rng: np.random.Generator) -> dict[str, int]:
    if not n_folds:
        return {}
    # Pretraining always reads `pretrain`, so no one who is linked to it can be held out.
    eligible = table[~table["group"].isin(table.loc[table["split"] == "pretrain", "group"])]
    groups = eligible.groupby("group")[_AMOUNTS].sum().assign(fold=eligible.groupby("group")["fold"].first())
    placed, waiting = groups.dropna(subset="fold"), groups[groups["fold"].isna()]
    if placed.empty and (n_groups := int((groups["patients"] > 0).sum())) < n_folds:
        raise LusError(
            f"--folds {n_folds} needs {n_folds} unlinked fine-tuning patients, and there are {n_groups}. "
            "Ask for fewer folds, or add patients."
        )
    held = placed.groupby("fold")[_AMOUNTS].sum().reindex(range(n_folds), fill_value=0)
    bins = _deal(waiting, held, [1 / n_folds] * n_folds, rng)
    return dict(zip([*placed.index, *waiting.index], [*placed["fold"], *bins.tolist()], strict=True))


def _deal(groups: pd.DataFrame, held: pd.DataFrame, shares: list[float], rng: np.random.Generator) -> NDArray[np.intp]:
    weights, needs = np.array(list(_BALANCE.values())).T
    amounts = groups[_AMOUNTS].to_numpy(float)
    return deal(amounts, held.to_numpy(float), np.array(shares), weights=weights, needs=needs, rng=rng)

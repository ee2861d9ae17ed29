"""Giving each group of linked patients a split and a fold, so that each gets its share of several amounts at once."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lusdata.advice import Advice, Option
from lusdata.curation.splits.settings import SplitSettings
from lusdata.errors import LusError
from lusdata.manifests.schemas import CLIPS, PATIENTS, PUBLIC_SOURCES, Split
from lusdata.workspace.cohort import UNKNOWN_IDENTITIES, linked_groups, usable_frames
from lusdata.workspace.labels import chosen_labels
from lusdata.workspace.workspace import Workspace

Floats = NDArray[np.float64]

# For each amount: the weight of its balance, and the cost of a split that has none of it.
_BALANCE = {
    "labelled_frames": (8, 300),
    "b_lines": (2, 100),
    "patients": (1, 1000),
    "frames": (0.25, 0),
    "public": (0.25, 0),
    # Spread over the folds, so that holding one out leaves patients to validate on.
    "val": (1, 10),
}
_AMOUNTS = list(_BALANCE)

# Each improving step looks at this many groups, so the work after the first deal does not grow with the cohort.
_GROUPS_PER_STEP = 64
_MAX_STEPS = 200


def describe_patients(workspace: Workspace, links: pd.DataFrame) -> pd.DataFrame:
    """The known patients, indexed by id, with their linked `group` and the amounts that they bring to a split."""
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
    table["is_public"] = patients["source"].isin(PUBLIC_SOURCES)
    table["public"] = table["patients"] * table["is_public"]
    table["hospital"] = table["patients"] - table["public"]
    # Pseudonyms depend on the key. Naming a group by a clip gives the same files the same split in any workspace.
    ids = patients.index.to_series()
    clips = workspace.read(CLIPS, ["clip_id", "patient_id"]).sort_values("clip_id").drop_duplicates("patient_id")
    first_clip = clips.set_index("patient_id")["clip_id"].reindex(patients.index).fillna(ids)
    group_of = linked_groups(links)
    table["group"] = first_clip.groupby(ids.map(lambda patient: group_of.get(patient, patient))).transform("min")
    return table


def assign(patients: pd.DataFrame, kept: pd.DataFrame, settings: SplitSettings) -> pd.DataFrame:
    """Add a `split` and a `fold` to `patients`. Those in `kept`, rows of `splits` that do not leak, keep theirs."""
    rng = np.random.default_rng(settings.seed)
    table = patients.join(kept.set_index("patient_id")[["split", "fold"]]).astype({"split": object}).assign(val=0)
    # Only `pretrain` and `train` can share a group; a newcomer to such a group joins `train`.
    placed = table.dropna(subset="split").sort_values("split").groupby("group")["split"].last()
    table["split"] = table["split"].where(table["split"].notna(), table["group"].map(placed))

    for choose in (_pretrain_groups, _fine_tuning_groups):
        table["split"] = table["split"].where(table["split"].notna(), table["group"].map(choose(table, settings, rng)))
    table["val"] = table["patients"] * (table["split"] == Split.VAL)
    table["fold"] = table["group"].map(_folds(table, settings.folds, rng)).astype("Int32")
    return table


def _waiting_groups(table: pd.DataFrame) -> pd.DataFrame:
    """The amounts of each group that has no split yet."""
    by_group = table[table["split"].isna()].groupby("group")
    return by_group[[*_AMOUNTS, "hospital"]].sum().assign(all_public=by_group["is_public"].all())


def _pretrain_groups(table: pd.DataFrame, settings: SplitSettings, rng: np.random.Generator) -> dict[str, str]:
    """`pretrain` takes every unlabelled public group, and unlabelled hospital groups up to its share."""
    waiting = _waiting_groups(table)
    unlabelled = waiting[waiting["labelled_frames"] == 0]
    chosen = list(unlabelled.index[unlabelled["all_public"]])

    room = math.floor(settings.pretrain_share * table["hospital"].sum() + 1e-9)
    room -= table.loc[table["split"] == Split.PRETRAIN, "hospital"].sum()
    # A tiny cohort keeps one group for each fine-tuning split.
    others = table[(table["split"] != Split.PRETRAIN) & (table["patients"] > 0) & ~table["group"].isin(chosen)]
    spare = others["group"].nunique() - len(settings.fine_tuning_shares)
    candidates = unlabelled[unlabelled["hospital"] > 0].sample(frac=1, random_state=rng)
    for group, size in candidates.sort_values("public", ascending=False, kind="stable")["hospital"].items():
        if size <= room and spare > 0:
            chosen.append(group)
            room, spare = room - size, spare - 1
    return dict.fromkeys(chosen, "pretrain")


def _fine_tuning_groups(table: pd.DataFrame, settings: SplitSettings, rng: np.random.Generator) -> dict[str, str]:
    shares = settings.fine_tuning_shares
    filled = table.groupby("split")[_AMOUNTS].sum().reindex([*shares, "pretrain"], fill_value=0)
    # Labels that came later to `pretrain` patients are training labels.
    labels = ["labelled_frames", "b_lines"]
    filled.loc[["train"], labels] += filled.loc[["pretrain"], labels].values
    waiting = _waiting_groups(table)
    bins = _deal_groups(waiting, filled.drop("pretrain"), list(shares.values()), rng)
    return dict(zip(waiting.index, np.array(list(shares))[bins].tolist(), strict=True))


def _folds(table: pd.DataFrame, n_folds: int, rng: np.random.Generator) -> dict[str, int]:
    if not n_folds:
        return {}
    # Pretraining always reads `pretrain`, so no one who is linked to it can be held out.
    eligible = table[~table["group"].isin(table.loc[table["split"] == Split.PRETRAIN, "group"])]
    groups = eligible.groupby("group")[_AMOUNTS].sum().assign(fold=eligible.groupby("group")["fold"].first())
    placed, waiting = groups.dropna(subset="fold"), groups[groups["fold"].isna()]
    if placed.empty and (n_groups := int((groups["patients"] > 0).sum())) < n_folds:
        problem = f"needs {n_folds} unlinked fine-tuning patients, and there are {n_groups}."
        raise LusError(Advice.joined([Option("folds", n_folds), problem]), "Ask for fewer folds, or add patients.")
    filled = placed.groupby("fold")[_AMOUNTS].sum().reindex(range(n_folds), fill_value=0)
    bins = _deal_groups(waiting, filled, [1 / n_folds] * n_folds, rng)
    return dict(zip([*placed.index, *waiting.index], [*placed["fold"], *bins.tolist()], strict=True))


def _deal_groups(
    groups: pd.DataFrame, filled: pd.DataFrame, shares: list[float], rng: np.random.Generator
) -> NDArray[np.intp]:
    weights, needs = np.array(list(_BALANCE.values())).T
    amounts = groups[_AMOUNTS].to_numpy(float)
    return deal(amounts, filled.to_numpy(float), np.array(shares), weights=weights, needs=needs, rng=rng)


def deal(
    amounts: Floats, filled: Floats, shares: Floats, *, weights: Floats, needs: Floats, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Choose a bin for each group: deal greedily in random order, then move and swap groups while that helps.

    Args:
        amounts: (groups, kinds), what each group brings.
        filled: (bins, kinds), what the bins hold already.
        shares: (bins,), positive and summing to 1.
        weights: (kinds,), the cost of a bin's squared distance from its share.
        needs: (kinds,), the cost of a bin's having none at all. Earlier bins are served first.
    """
    n_bins = len(shares)
    totals = np.maximum(amounts.sum(0) + filled.sum(0), 1)
    precedence = np.linspace(2, 1, n_bins)

    def cost(contents: Floats, bins: NDArray[np.intp]) -> Floats:
        # Dividing by the share makes the greedy deal fill all bins at the same relative pace.
        distance = (contents / totals - shares[bins, None]) ** 2 @ weights / shares[bins]
        return np.asarray(distance + (contents == 0) @ needs * precedence[bins])

    every_bin = np.arange(n_bins)
    contents, chosen = filled.copy(), np.zeros(len(amounts), np.intp)
    for group in rng.permutation(len(amounts)):
        chosen[group] = np.argmin(cost(contents + amounts[group], every_bin) - cost(contents, every_bin))
        contents[chosen[group]] += amounts[group]

    for _ in range(_MAX_STEPS):
        sample = rng.permutation(len(amounts))[:_GROUPS_PER_STEP]
        # A move is a swap with nothing, so each bin offers one empty group.
        offered = np.concatenate([amounts[sample], np.zeros_like(filled)])
        bins = np.concatenate([chosen[sample], every_bin])
        after = cost(contents[bins, None] - offered[:, None] + offered, bins[:, None])
        change = after - cost(contents, every_bin)[bins, None]
        change = np.where(bins[:, None] == bins, 0, change + change.T)
        one, other = divmod(int(change.argmin()), len(bins))
        if change[one, other] > -1e-9:
            break
        for leaving, target in ((one, bins[other]), (other, bins[one])):
            if leaving < len(sample):
                chosen[sample[leaving]] = target
                contents[bins[leaving]] -= offered[leaving]
                contents[target] += offered[leaving]
    return chosen

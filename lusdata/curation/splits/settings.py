"""The seed and shares of a split, which it remembers."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from lusdata.errors import LusError


@dataclass(frozen=True)
class SplitSettings:
    seed: int = 0
    pretrain_share: float = 1 / 3
    """The most of the hospital's patients that `pretrain` takes."""
    test_share: float = 0.3
    """Of the fine-tuning set."""
    val_share: float = 0.2
    """Of what `test` leaves."""
    folds: int = 0
    """0 for no cross-validation."""

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**53:
            raise LusError(f"--seed is {self.seed}. Give a whole number from 0 to 2^53.")
        for name in ("pretrain_share", "test_share", "val_share"):
            if not 0 <= (share := getattr(self, name)) < 1:
                raise LusError(f"{_option(name)} is {share:g}. Give a fraction from 0 to below 1, such as 0.3.")
        if self.folds < 0 or self.folds == 1:
            raise LusError(f"--folds is {self.folds}. Give 2 or more, or 0 for none.")

    @property
    def fine_tuning_shares(self) -> dict[str, float]:
        """The splits that are to have patients, in the order in which a tiny cohort fills them."""
        rest = 1 - self.test_share
        shares = {"train": rest * (1 - self.val_share), "test": self.test_share, "val": rest * self.val_share}
        return {split: share for split, share in shares.items() if share}


def resolve_settings(splits: pd.DataFrame, asked: Mapping[str, float | None], *, reshuffle: bool) -> SplitSettings:
    """What was asked for, else what the split was made with, else the default."""
    stored: dict[str, Any] = {
        name: values[0] for name in asdict(SplitSettings()) if (values := splits[name].dropna().tolist())
    }
    given: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
    settings = SplitSettings(**(stored | given))
    if not stored.get("folds"):
        # Dealing folds for the first time moves nobody.
        stored.pop("folds", None)
    changed = [name for name in given if name in stored and given[name] != stored[name]]
    if changed and not reshuffle:
        made_with = " ".join(f"{_option(name)} {stored[name]}" for name in changed)
        raise LusError(
            f"This split was made with {made_with}, and its patients stay put. Leave that option out to add new "
            "patients, or add --reshuffle to assign everyone afresh, which invalidates trained runs."
        )
    return settings


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"

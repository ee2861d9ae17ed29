"""The seed, shares and folds of a split, which are stored with it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from lusdata.advice import Advice, Option
from lusdata.errors import LusError


@dataclass(frozen=True)
class SplitSettings:
    seed: int = 0
    pretrain_share: float = 1 / 3
    """The largest share of the hospital's patients that `pretrain` takes."""
    test_share: float = 0.3
    """Its share of the fine-tuning set."""
    val_share: float = 0.2
    """Its share of what `test` leaves."""
    folds: int = 0
    """0 for no cross-validation."""

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**53:
            raise LusError(Advice("{} is {}.", Option("seed"), self.seed), "Give a whole number from 0 to 2^53.")
        for name in ("pretrain_share", "test_share", "val_share"):
            if not 0 <= (share := getattr(self, name)) < 1:
                problem = Advice("{} is {}.", Option(name), f"{share:g}")
                raise LusError(problem, "Give a fraction from 0 to below 1, such as 0.3.")
        if self.folds < 0 or self.folds == 1:
            raise LusError(Advice("{} is {}.", Option("folds"), self.folds), "Give 2 or more, or 0 for none.")

    @property
    def fine_tuning_shares(self) -> dict[str, float]:
        """The splits that are to have patients, in the order in which a tiny cohort fills them."""
        rest = 1 - self.test_share
        shares = {"train": rest * (1 - self.val_share), "test": self.test_share, "val": rest * self.val_share}
        return {split: share for split, share in shares.items() if share}


def resolve_settings(splits: pd.DataFrame, asked: Mapping[str, float | None], *, reshuffle: bool) -> SplitSettings:
    """Take each setting from `asked`, else from the `splits` manifest, else its default."""
    stored: dict[str, Any] = {
        name: values[0] for name in asdict(SplitSettings()) if (values := splits[name].dropna().tolist())
    }
    given: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
    settings = SplitSettings(**(stored | given))
    if not stored.get("folds"):
        # Dealing folds for the first time moves nobody.
        stored.pop("folds", None)
    changed = [Option(name, stored[name]) for name in given if name in stored and given[name] != stored[name]]
    if changed and not reshuffle:
        raise LusError(
            Advice("This split was made with {}, and its patients stay put.", Advice.joined(changed)),
            "Leave that option out to add new patients, or add {} to assign everyone afresh, "
            "which invalidates trained runs.",
            Option("reshuffle", True),
        )
    return settings

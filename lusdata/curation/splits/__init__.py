"""Assigning patients to `pretrain`, `train`, `val` and `test`."""

from lusdata.curation.splits.job import SplitResult, SplitSize, split_by_patient
from lusdata.curation.splits.settings import SplitSettings

__all__ = ["SplitResult", "SplitSettings", "SplitSize", "split_by_patient"]

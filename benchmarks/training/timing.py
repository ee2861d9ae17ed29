"""Timing a plain loop."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, RandomSampler


def frames_per_second(
    step: Callable[[Any], float],
    frames: Dataset[Any],
    batch_size: int,
    device: torch.device,
    collate: Callable[[list[Any]], Any] | None = None,
) -> float:
    """`step` returns its loss as a number, as plain loops do to log it, so the device is never behind the clock."""
    cuda = device.type == "cuda"
    torch.backends.cudnn.benchmark = True
    workers = min(12, os.cpu_count() or 1) if cuda else 1
    loader = DataLoader(
        frames,
        batch_size,
        sampler=RandomSampler(range(len(frames)), replacement=True, num_samples=10**6),  # type: ignore[arg-type]
        num_workers=workers,
        collate_fn=collate,
        pin_memory=cuda,
        multiprocessing_context="fork" if sys.platform == "linux" else None,
    )
    batches = iter(loader)
    for _ in range(5 if cuda else 1):
        step(next(batches))
    began, steps = time.perf_counter(), 0
    while (seconds := time.perf_counter() - began) < (10 if cuda else 15):
        step(next(batches))
        steps += 1
    return steps * batch_size / seconds

"""Choosing each step's items from the seed, and drawing batches ahead on threads.

A batch depends on the seed and the step's number alone. So workers cannot change it, every rank knows the whole of
it, and a resumed run needs no sampler or generator state beyond the step.
"""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from lustrain.models.tensors import Batch

Arrays = dict[str, NDArray[Any]]
"""A batch before it becomes tensors."""

_STEP_STREAM, _ORDER_STREAM = 0, 1


def step_generator(seed: int, step: int) -> np.random.Generator:
    """The source of all that is random in one step, apart from the order of the items."""
    return np.random.default_rng([seed, _STEP_STREAM, step])


def shuffled_items(count: int, *, seed: int, step: int, batch_size: int) -> NDArray[np.int64]:
    """The items of this step's batch, when all `count` of them are shuffled anew for each epoch."""
    first = step * batch_size
    epochs = range(first // count, (first + batch_size - 1) // count + 1)
    order = np.concatenate([np.random.default_rng([seed, _ORDER_STREAM, epoch]).permutation(count) for epoch in epochs])
    return order[first % count :][:batch_size]


def load_batches(
    draw: Callable[[int], Arrays], steps: range, *, workers: int, device: torch.device
) -> Generator[Batch]:
    """Yield each step's batch on the host, in pinned memory for CUDA. With no workers it is drawn in this thread."""

    def load(step: int) -> Batch:
        batch = {name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in draw(step).items()}
        if device.type != "cuda":
            return batch
        with torch.cuda.device(device):
            return {name: tensor.pin_memory() for name, tensor in batch.items()}

    if not workers:
        yield from map(load, steps)
        return
    with ThreadPoolExecutor(workers) as pool:
        futures = (pool.submit(load, step) for step in steps)
        ahead = deque(islice(futures, workers + 1))
        while ahead:
            yield ahead.popleft().result()
            ahead.extend(islice(futures, 1))

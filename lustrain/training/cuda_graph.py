"""Replaying the forward and backward passes as one CUDA graph, in place of thousands of kernel launches.

`torch.compile(mode="reduce-overhead")` does this too, but it needs a compiler and takes minutes to start.
"""

import gc
import logging
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from lustrain.models.tensors import Batch

_WARM_UP_STEPS = 3

_log = logging.getLogger(__name__)


class CudaGraphStep:
    """Calls `passes` as usual for the first steps, then records its kernels once and replays them.

    `passes` must have fixed shapes, draw no random numbers and never wait for the device. If it does wait, or cannot
    be recorded, it goes on being called as usual. Recording runs nothing, so no step is lost or done twice.
    """

    def __init__(self, passes: Callable[[Batch], Tensor], device: torch.device) -> None:
        self._passes, self._device = passes, device
        self._stream = torch.cuda.Stream(device)
        self._inputs: Batch = {}
        self._calls = 0
        self._recordable = True
        self._record: tuple[torch.cuda.CUDAGraph, Tensor] | None = None

    @property
    def replaying(self) -> bool:
        return self._record is not None

    def __call__(self, batch: Batch) -> Tensor:
        """Run `passes` on a batch that lies on the host."""
        if not self._inputs:
            self._inputs = {name: torch.empty_like(tensor, device=self._device) for name, tensor in batch.items()}
        for name, tensor in batch.items():
            self._inputs[name].copy_(tensor, non_blocking=True)
        self._calls += 1
        if self._calls <= _WARM_UP_STEPS:
            return self._warm_up()
        if self._calls == _WARM_UP_STEPS + 1 and self._recordable:
            self._try_recording()
        if self._record is None:
            return self._passes(self._inputs)
        graph, output = self._record
        graph.replay()
        return output.clone()

    def _warm_up(self) -> Tensor:
        """Let cuDNN choose its kernels, on the stream that will be recorded."""
        main = torch.cuda.current_stream()
        self._stream.wait_stream(main)
        with torch.cuda.stream(self._stream):
            output = self._watch_for_waits() if self._calls == _WARM_UP_STEPS else self._passes(self._inputs)
        main.wait_stream(self._stream)
        return output.clone()

    def _watch_for_waits(self) -> Tensor:
        """A wait for the device would spoil the recording half way, so look for one while it is harmless."""
        before = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                output = self._passes(self._inputs)
            finally:
                torch.cuda.set_sync_debug_mode(before)
        if any("called a synchronizing" in str(warning.message) for warning in caught):
            self._recordable = False
            _log.warning("Training without a CUDA graph: the step waits for the device.")
        return output

    def _try_recording(self) -> None:
        gc.collect()  # An earlier run's graph must not be destroyed in the middle of this recording.
        graph, main = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        try:
            # The loader's threads pin memory meanwhile, which the default mode would take for an error.
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                output = self._passes(self._inputs)
        except RuntimeError as error:
            torch.cuda.set_stream(main)
            _log.warning("Training without a CUDA graph: %s", str(error).partition("\n")[0])
        else:
            self._record = graph, output

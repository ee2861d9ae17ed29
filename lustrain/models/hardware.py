"""The device, the precision, and the switches of PyTorch that a run depends on."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from lusdata.advice import Option
from lusdata.errors import LusError
from lusdata.wording import count
from lustrain.runs.settings import Precision

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def pick_device(name: str) -> torch.device:
    """The device called `cpu`, `cuda` or `cuda:N`. `auto` is the first GPU, or the CPU if there is none."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d{1,2})?", name):
        raise LusError(f"There is no device {name!r}.", "Choose auto, cpu, cuda or cuda:N.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(name.partition(":")[2] or 0)
    if not torch.cuda.is_available() or index >= torch.cuda.device_count():
        remedy = "Check `nvidia-smi`, or pass {}."
        raise LusError(f"PyTorch finds no CUDA device {index} here.", remedy, Option("device", "cpu"))
    return torch.device("cuda", index)


def pick_precision(wanted: Precision, device: torch.device) -> Precision:
    """For `auto`, the fastest that the hardware does natively: emulated half precision is slower than float32."""
    if wanted == "float16" and device.type == "cpu":
        raise LusError("float16 needs a CUDA device.", "On the CPU, use {}.", Option("settings", {"precision": "auto"}))
    if wanted != "auto":
        return wanted
    if device.type == "cpu":
        native = torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available()
        return "bfloat16" if native else "float32"
    generation = torch.cuda.get_device_capability(device)[0]
    return "bfloat16" if generation >= 8 else "float16" if generation == 7 else "float32"


def autocast(device: torch.device, precision: Precision) -> torch.autocast:
    dtype = torch.float16 if precision == "float16" else torch.bfloat16
    return torch.autocast(device.type, dtype, enabled=precision != "float32")


def full_precision(like: torch.Tensor) -> torch.autocast:
    """Switch autocast off on this tensor's device."""
    return torch.autocast(like.device.type, enabled=False)


def describe(device: torch.device) -> str:
    """The hardware in words, without the host's name."""
    if device.type == "cuda":
        return str(torch.cuda.get_device_name(device))
    threads = count(torch.get_num_threads(), "thread")
    return f"{platform.machine()} CPU, {torch.backends.cpu.get_cpu_capability()}, {threads}"


@contextmanager
def tuned(device: torch.device, *, strict: bool) -> Iterator[None]:
    """Set PyTorch up for speed, or with `strict` for deterministic kernels only, and put it back afterwards."""
    if device.type == "cpu":
        _keep_freed_memory()
    elif strict:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    before = torch.backends.cudnn.benchmark, torch.are_deterministic_algorithms_enabled()
    torch.backends.cudnn.benchmark = not strict
    if strict:
        torch.use_deterministic_algorithms(True)
    try:
        with torch.cuda.device(device if device.type == "cuda" else -1):
            yield
    finally:
        torch.backends.cudnn.benchmark = before[0]
        if strict:
            torch.use_deterministic_algorithms(before[1])


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, which must then zero its pages again at every step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)

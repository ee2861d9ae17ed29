"""`--devices N`: one process for each device of this host, watched by the calling process."""

import dataclasses
import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from lusdata.errors import LusError
from lustrain.models.ranks import STORE_VARIABLE
from lustrain.training.request import Request
from lustrain.training.stopping import RunStoppedError, stop_requests

_GRACE_SECONDS = 60
"""After one rank has failed, the time that rank 0 gets to save its checkpoint."""


def launch(stage: str, request: Request, device: torch.device) -> None:
    call = {
        "stage": stage,
        "request": dataclasses.asdict(dataclasses.replace(request, devices=1)),
        "log_level": logging.getLogger("lustrain").getEffectiveLevel(),
    }
    with tempfile.TemporaryDirectory() as meeting:
        Path(meeting, "call.json").write_text(json.dumps(call))
        shared = {"WORLD_SIZE": str(request.devices), STORE_VARIABLE: str(Path(meeting, "store"))}
        shared["OMP_NUM_THREADS"] = str(max(1, torch.get_num_threads() // request.devices))
        shared["PYTHONPATH"] = os.pathsep.join(sys.path)
        if device.type == "cpu" and sys.platform == "linux":
            shared["GLOO_SOCKET_IFNAME"] = "lo"
        processes = [
            subprocess.Popen(
                [sys.executable, "-m", "lustrain.training.worker", meeting],
                env=os.environ | shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            )
            for rank in range(request.devices)
        ]
        try:
            requested = _watch(processes)
        finally:
            for process in processes:
                process.kill()
                process.wait()
        # The first to fail knows the cause; the others only saw it go.
        if reports := sorted(Path(meeting).glob("error-*.json"), key=os.path.getmtime):
            message, number = json.loads(reports[0].read_bytes())
            raise RunStoppedError(message, number) if number else LusError(message)
    if any(codes := [process.returncode for process in processes]):
        if requested:
            raise RunStoppedError("Stopped between checkpoints. Run the same command to go on.", requested)
        raise LusError(f"The training processes ended with the statuses {codes}. Run the same command to go on.")


def _watch(processes: list[subprocess.Popen[bytes]]) -> int:
    """Wait for the ranks, passing a request to stop on to them. Returns that request's signal, or 0."""
    deadline, told = float("inf"), False
    with stop_requests() as requested:
        while None in (codes := [process.poll() for process in processes]) and time.monotonic() < deadline:
            if any(codes):
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
            if requested() and not told:
                told = True
                for process in processes:
                    process.send_signal(signal.SIGTERM)
            time.sleep(0.05)
        return requested()

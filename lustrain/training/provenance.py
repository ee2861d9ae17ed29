"""What a run was made from. runs/ lies outside private/, so this holds no path and no user or host name."""

import platform
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import cv2
import numpy as np
import pandas as pd
import torch
import torchvision

from lustrain.data.roles import data_sha256
from lustrain.models.hardware import describe
from lustrain.models.ranks import Ranks
from lustrain.runs.folder import FORMAT_VERSION
from lustrain.runs.settings import Settings
from lustrain.training.initial_weights import Start


def new_provenance(settings: Settings, start: Start, data: pd.DataFrame) -> dict[str, Any]:
    counts = {
        str(role): {"frames": len(rows), "clips": rows["clip_id"].nunique(), "patients": rows["patient_id"].nunique()}
        for role, rows in data.groupby("role")
    }
    return {
        "format_version": FORMAT_VERSION,
        "stage": settings.stage,
        "preset": settings.preset,
        "architecture": settings.architecture,
        "seed": settings.seed,
        "fold": settings.fold,
        "backbone": {"from": start.description, "sha256": settings.backbone_sha256},
        "data": {"sha256": data_sha256(data), **counts},
        "sittings": [],
    }


def sitting(settings: Settings, ranks: Ranks, changed: dict[str, Any]) -> dict[str, Any]:
    """One start or resumption of a run."""
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "device": describe(ranks.device),
        "ranks": ranks.count,
        "precision": settings.precision,
        "changed_settings": changed,
        "versions": {
            "lus": _own_version(),
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "torchvision": torchvision.__version__,
            "numpy": np.__version__,
            "opencv": cv2.__version__,
            "cuda": torch.version.cuda if ranks.device.type == "cuda" else None,
        },
    }


def _own_version() -> str | None:
    try:
        return version("lus-toolkit")
    except PackageNotFoundError:  # Run from a checkout, as on a GPU host that brings its own PyTorch.
        return None

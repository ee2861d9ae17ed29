"""Tiny hospital exports, and ways to look at the workspace that they become."""

import hashlib
import os
import zlib

import cv2
import numpy as np
import pandas as pd

from tests.dicoms import write_dicom

KEY = b"0123456789abcdef0123456789abcdef"


def tissue(seed, frames=2, shape=(120, 154)):
    noise = np.random.default_rng(seed).normal(0, 1, (frames, *shape)).astype(np.float32)
    return np.stack([np.clip(90 + 120 * cv2.GaussianBlur(frame, (0, 0), 3), 0, 255) for frame in noise]).astype(
        np.uint8
    )


def scan(path, patient_id="H100200", *, frames=2, study=None, **header):
    """Pixels that depend on the file's name, and by default one study for each patient."""
    number = zlib.crc32(f"{patient_id}{study}".encode())
    header = {"PatientID": patient_id, "StudyInstanceUID": f"2.25.{number}"} | header
    return write_dicom(path, tissue(zlib.crc32(os.fsencode(path.name)), frames), region=(0, 0, 154, 120), **header)


def picture(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", tissue(zlib.crc32(os.fsencode(path.name)), 1)[0])[1].tobytes())
    return path


def keyed(workspace):
    (workspace / "private").mkdir(parents=True)
    (workspace / "private/key").write_bytes(KEY)
    return workspace


def table(workspace, name):
    return pd.read_parquet(workspace / f"data_manifests/{name}.parquet")


def clip_of(workspace, path):
    clips = table(workspace, "clips")
    return clips[clips["source_sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()].iloc[0]


def public_bytes(workspace):
    """The manifests and frames."""
    files = [*workspace.glob("data_manifests/*.parquet"), *workspace.glob("frames/*/*")]
    return {str(path.relative_to(workspace)): path.read_bytes() for path in files}


def all_text(workspace, *, private):
    """Every name and value in the workspace, with parquet decoded."""
    parts = []
    for path in workspace.rglob("*"):
        if private or path.relative_to(workspace).parts[0] != "private":
            parts.append(str(path.relative_to(workspace)))
            if path.suffix == ".parquet":
                parts.append(pd.read_parquet(path).to_csv())
            elif path.is_file():
                parts.append(path.read_bytes().decode("latin-1"))
    return "\n".join(parts)

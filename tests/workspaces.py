"""Small workspaces written straight to the manifests, for tests that are not about ingest."""

import hashlib

import cv2
import numpy as np
import pandas as pd

from lusdata.manifests import frames as names
from lusdata.manifests import schemas
from lusdata.preprocess.fingerprint import Fingerprinter
from lusdata.preprocess.frames import encode_png
from lusdata.workspace.signoff import sign_clips
from lusdata.workspace.workspace import Workspace


def texture(seed):
    """A 616x480 picture that looks like no other seed's."""
    coarse = np.random.default_rng(seed).integers(0, 200, (24, 31), np.uint8)
    return cv2.resize(coarse, (616, 480), interpolation=cv2.INTER_NEAREST)


def append(workspace, manifest, records):
    with workspace.change() as change:
        change.write(manifest, pd.concat([workspace.read(manifest), manifest.rows(records)]))
        change.commit("test rows")


def signed(workspace):
    """Sign off every clip, so that its pixels may leave."""
    clips = Workspace.open(workspace).read(schemas.CLIPS).query("not excluded")
    sign_clips(dict(clips[["clip_id", "frames_sha256"]].to_numpy().tolist()), steward="steward", workspace=workspace)
    return workspace


def add_clips(path, clips):
    """Each clip is a dict: `patient_id`, then any of `frames` (pictures), `path`, `identity` and `clips` columns.

    Returns the workspace and the clip ids.
    """
    workspace = Workspace.create(path)
    rows = {manifest: [] for manifest in (*schemas.PUBLIC, schemas.ORIGINS)}
    patients = set(workspace.read(schemas.PATIENTS)["patient_id"])
    for number, given in enumerate(clips, len(workspace.read(schemas.CLIPS))):
        sha256 = given.get("source_sha256") or hashlib.sha256(str(number).encode()).hexdigest()
        clip_id, patient_id, source = names.clip_id_of(sha256), given["patient_id"], given.get("source", "hospital")
        pictures = given["frames"] if "frames" in given else [texture([number, 0]), texture([number, 1])]
        workspace.folder(f"frames/{clip_id}")
        hashes, fingerprinter = [], Fingerprinter()
        for index, picture in enumerate(pictures):
            data, frame_path, blank = encode_png(picture), names.frame_path(clip_id, index), not picture.any()
            (workspace.root / frame_path).write_bytes(data)
            hashes.append(hashlib.sha256(data).hexdigest())
            fingerprinter.add(picture, blank=blank)
            frame = {"frame_id": names.frame_id_of(clip_id, index), "clip_id": clip_id, "frame_index": index}
            rows[schemas.FRAMES].append(frame | {"path": frame_path, "sha256": hashes[-1], "blank": blank})
        file = {"file_id": f"F{sha256[:16]}", "source_sha256": sha256}
        origin = {"path": given.get("path", f"/export/clip{number}.dcm"), "member": "", "stamp": "", "options": "{}"}
        rows[schemas.FILES].append(file | {"size_bytes": 1, "status": "ingested"})
        rows[schemas.ORIGINS].append(file | origin)
        rows[schemas.FINGERPRINTS].append({"clip_id": clip_id, "fingerprint": fingerprinter.result()})
        rows[schemas.CLIPS].append(
            {"clip_id": clip_id, "source": source, "source_sha256": sha256, "n_frames": len(hashes)}
            | {"source_width": 616, "source_height": 480, "area_xyxy": [0, 0, 616, 480], "masks_xyxy": []}
            | {"scale": 1.0, "offset_x": 0.0, "offset_y": 0.0, "frames_sha256": names.frames_sha256(hashes)}
            | {"mode": "b_mode", "encoding": "video", "excluded": False}
            | given
        )
        if patient_id not in patients:
            patients.add(patient_id)
            identity = given.get("identity", "header")
            rows[schemas.PATIENTS].append({"patient_id": patient_id, "source": source, "identity": identity})
    with workspace.change() as change:
        for manifest, records in rows.items():
            if records:
                change.write(manifest, pd.concat([workspace.read(manifest), manifest.rows(records)]))
        change.commit("test clips")
    return workspace, [clip["clip_id"] for clip in rows[schemas.CLIPS]]

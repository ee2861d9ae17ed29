"""A large workspace for timing the data commands, made of copies of a small one. Frames are hard links.

    python benchmarks/replica.py WORKSPACE OUT [--copies 12] [--kind identical|altered|distinct] [--source NAME]

Each copy has its own patients and clip ids, and the labels of its frames. Each cine gets a still of its first frame.

    identical  every recording lies under one patient of each copy, frame for frame
    altered    the same, but each copy lacks other last frames and has noisy fingerprints, as after re-encoding
    distinct   each copy's fingerprints are scrambled, so that the search takes the copies for other recordings

OUT must be on the workspace's disk. It holds the workspace's frames: do not publish it.
"""

import argparse
import hashlib
from collections import defaultdict
from pathlib import Path

import numpy as np

from lusdata.identity.key import open_key
from lusdata.manifests import frames as names
from lusdata.manifests.schemas import (
    ANNOTATIONS,
    CLIPS,
    FILES,
    FINGERPRINTS,
    FRAMES,
    ORIGINS,
    PATIENTS,
    REVIEWS,
    SUBJECTS,
)
from lusdata.preprocess.fingerprint import Fingerprinter, decode_fingerprint
from lusdata.workspace.workspace import Workspace

FLIPPED_BITS = 2


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def still_fingerprint(path: Path) -> bytes:
    fingerprinter = Fingerprinter()
    fingerprinter.add(names.read_frame(path), blank=False)
    return fingerprinter.result()


def changed_fingerprint(fingerprint: bytes, kind: str, copy: int, n_frames: int) -> bytes:
    marks = decode_fingerprint(fingerprint).copy()
    rng = np.random.default_rng(copy)
    if kind == "distinct":
        marks["code"] ^= rng.integers(0, 2**64, dtype=np.uint64)
    for _ in range(FLIPPED_BITS * (kind == "altered")):
        marks["code"] ^= np.uint64(1) << rng.integers(0, 64, len(marks), dtype=np.uint64)
    return fingerprint[:1] + marks[marks["frame"] < n_frames].tobytes()


def replicate(small: Workspace, out: Workspace, copies: int, kind: str, source: str | None) -> None:
    frames = {clip_id: FRAMES.records(kept) for clip_id, kept in small.read(FRAMES).groupby("clip_id")}
    subjects = {row["clip_id"]: row for row in SUBJECTS.records(small.read(SUBJECTS))}
    fingerprints = dict(small.read(FINGERPRINTS, ["clip_id", "fingerprint"]).to_numpy().tolist())
    rows, patients, overviews = defaultdict(list), {}, out.folder(names.OVERVIEWS)
    key, copies_of = open_key(out), defaultdict(list)
    for clip in CLIPS.records(small.read(CLIPS)):
        if source not in (None, clip["source"]):
            continue
        cine, overview = frames[clip["clip_id"]], small.root / names.overview_path(clip["frames_sha256"])
        recordings = [(cine, fingerprints[clip["clip_id"]])]
        if len(cine) > 1:
            recordings.append((cine[:1], still_fingerprint(small.root / cine[0]["path"])))
        for copy in range(copies):
            patient_id = f"P{digest(clip['patient_id'], copy)[:12]}"
            patients[patient_id] = {"patient_id": patient_id, "source": clip["source"], "identity": "header"}
            for whole, fingerprint in recordings:
                kept = whole if kind == "identical" else whole[: max(1, len(whole) - copy)]
                sha256 = digest(clip["clip_id"], copy, len(whole))
                clip_id, frames_sha256 = names.clip_id_of(sha256), names.frames_sha256(row["sha256"] for row in kept)
                ids = {"clip_id": clip_id, "patient_id": patient_id, "source_sha256": sha256}
                ids["file_id"] = key.file_id(sha256, 0)
                out.folder(f"frames/{clip_id}")
                for index, frame in enumerate(kept):
                    place = {"frame_id": names.frame_id_of(clip_id, index), "path": names.frame_path(clip_id, index)}
                    (out.root / place["path"]).hardlink_to(small.root / frame["path"])
                    rows[FRAMES].append(frame | ids | place)
                    if whole is cine:
                        copies_of[frame["frame_id"]].append(place["frame_id"])
                if len(kept) > 1 and not (overviews / f"{frames_sha256}.png").exists():
                    (overviews / f"{frames_sha256}.png").hardlink_to(overview)
                rows[CLIPS].append(clip | ids | {"n_frames": len(kept), "frames_sha256": frames_sha256})
                rows[FILES].append(ids | {"size_bytes": 1, "status": "ingested"})
                rows[ORIGINS].append(ids | {"path": f"/export/{sha256}", "member": "", "stamp": "", "options": "{}"})
                rows[SUBJECTS].append(subjects[clip["clip_id"]] | ids | {"real_id": f"H{patient_id}", "case": ""})
                rows[FINGERPRINTS].append(
                    ids | {"fingerprint": changed_fingerprint(fingerprint, kind, copy, len(kept))}
                )
    for manifest, column in ((REVIEWS, "frame_id"), (ANNOTATIONS, "image_id")):
        labels = manifest.records(small.read(manifest))
        copied = (row | {column: frame_id} for row in labels for frame_id in copies_of[row[column]])
        rows[manifest] = [row | {"id": number} for number, row in enumerate(copied, 1)]
    with out.change() as change:
        for manifest, records in (*rows.items(), (PATIENTS, patients.values())):
            change.put(manifest, records)
        change.commit(f"made {copies} {kind} copies")
    print(f"{len(patients):,} patients, {len(rows[CLIPS]):,} clips, {len(rows[FRAMES]):,} frames")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--copies", type=int, default=12)
    parser.add_argument("--kind", choices=("identical", "altered", "distinct"), default="identical")
    parser.add_argument("--source", help="copy this source's clips alone")
    args = parser.parse_args()
    replicate(Workspace.open(args.workspace), Workspace.create(args.out), args.copies, args.kind, args.source)


if __name__ == "__main__":
    main()

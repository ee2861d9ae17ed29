"""Each run's record of the data that it used, and which of a workspace's patients a run has therefore seen.

A record that is handed to another hospital is disguised: each id and hash in it is replaced by a salted hash. A run
that starts from such weights keeps those rows beside its own, and patients are recognised from either kind.
"""

import hashlib
import io
import secrets
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

import pandas as pd

from lusdata.disk import file_sha256, write_durably
from lusdata.manifests.schemas import CLIPS, FINGERPRINTS, FRAMES, LINKS, RUN_DATA, RUN_DATA_FILE, WEIGHTS_FILE, Split
from lusdata.workspace.cohort import linked_groups
from lusdata.workspace.workspace import Workspace

IDENTIFYING_COLUMNS = ["patient_id", "clip_id", "source_sha256", "sha256"]
"""The columns by which a run's frames are recognised."""
FINGERPRINTS_FILE = "fingerprints.parquet"
"""Beside a run's record: its clips' fingerprints, by which re-encoded copies are recognised."""

_DISGUISED_COLUMNS = ["role", *IDENTIFYING_COLUMNS, "fingerprint"]
_SALT_BYTES = 8
_MAX_SALTS = 100
"""Each export along a chain of runs adds one."""


def run_data(workspace: Workspace) -> dict[str, pd.DataFrame]:
    """Each run's name and the frames that it used."""
    return {path.parent.name: RUN_DATA.read(path) for path in sorted(workspace.runs.glob(f"*/{RUN_DATA_FILE}"))}


def runs_using(workspace: Workspace, clip_ids: Collection[str]) -> list[str]:
    """The names of the runs that used any of these clips."""
    return [name for name, data in run_data(workspace).items() if rows_of_clips(data, clip_ids).any()]


def read_record(folder: Path) -> pd.DataFrame:
    """The record in a run's folder, with its clip's `fingerprint` in each row where that is known.

    A run of lus 0.2.0 stored no fingerprints, so they come from the workspace that it lies in, if any.
    """
    data, workspace = RUN_DATA.read(folder / RUN_DATA_FILE), Workspace(folder.absolute().parent.parent)
    if (folder / FINGERPRINTS_FILE).exists():
        return _fill_fingerprints(data, FINGERPRINTS.read(folder / FINGERPRINTS_FILE))
    if (workspace.root / FINGERPRINTS.path).exists():
        return with_fingerprints(workspace, data)
    return _fill_fingerprints(data, FINGERPRINTS.rows())


def keep_record(workspace: Workspace, weights_sha256: str, read: Callable[[], pd.DataFrame]) -> None:
    """Keep, disguised, the record of a detector from elsewhere. Its predictions may outlast its file."""
    if not (path := _kept_record(workspace, weights_sha256)).exists():
        workspace.folder("runs")
        write_durably(path, encode_disguised(read().assign(fingerprint=None)))


def record_of_weights(workspace: Workspace, weights_sha256: str) -> pd.DataFrame | None:
    """The record of the workspace's run with these weights, or else the one that `keep_record` kept, if any."""
    for weights in sorted(workspace.runs.glob(f"*/{WEIGHTS_FILE}")):
        if weights.with_name(RUN_DATA_FILE).exists() and file_sha256(weights) == weights_sha256:
            return RUN_DATA.read(weights.with_name(RUN_DATA_FILE))
    with suppress(OSError, ValueError):
        return decode_disguised(_kept_record(workspace, weights_sha256).read_bytes())
    return None


def with_fingerprints(workspace: Workspace, data: pd.DataFrame) -> pd.DataFrame:
    """The record with the workspace's fingerprint for each clip that has none."""
    return _fill_fingerprints(data, workspace.read(FINGERPRINTS))


def record_files(data: pd.DataFrame) -> dict[str, bytes]:
    """The files, by name, that `read_record` reads."""
    clips = data.reindex(columns=FINGERPRINTS.schema.names).dropna(subset="fingerprint").drop_duplicates("clip_id")
    return {
        RUN_DATA_FILE: RUN_DATA.encode(data),
        FINGERPRINTS_FILE: FINGERPRINTS.encode(clips.assign(distinct_from=None)),
    }


def encode_disguised(data: pd.DataFrame) -> bytes:
    """A record as CSV to hand on, with a hash under a new salt in the place of each id and hash."""
    # Sorted by their hashes, the rows no longer show the order of clips or of frames.
    rows = _disguised(data, secrets.token_hex(_SALT_BYTES)).sort_values(
        [*IDENTIFYING_COLUMNS, "role"], ignore_index=True
    )
    once = rows.dropna(subset="fingerprint").drop_duplicates("clip_id")["fingerprint"]
    rows["fingerprint"] = once.map(bytes.hex)
    return rows[_DISGUISED_COLUMNS].to_csv(index=False, lineterminator="\n").encode()


def decode_disguised(text: bytes) -> pd.DataFrame:
    """The record that `encode_disguised` wrote. Raises `ValueError` if it is damaged."""
    rows = pd.read_csv(io.BytesIO(text), usecols=_DISGUISED_COLUMNS, dtype=str, na_filter=False)
    if len(_salts(rows)) > _MAX_SALTS or not rows["role"].isin(list(Split)).all():
        raise ValueError("Not a record of a run's data")
    stored = rows[rows["fingerprint"] != ""]
    stored = stored.assign(fingerprint=stored["fingerprint"].map(bytes.fromhex))
    frame_ids = -1 - rows.groupby(["clip_id", "sha256"]).ngroup()  # No workspace's frame has an id below zero.
    return _fill_fingerprints(rows.drop(columns="fingerprint").assign(frame_id=frame_ids, labels_sha256=None), stored)


def rows_of_clips(data: pd.DataFrame, clip_ids: Collection[str]) -> "pd.Series[bool]":
    """Which rows of a record are of these clips, in the clear or disguised."""
    clips = pd.DataFrame({"clip_id": list(clip_ids)}, dtype=str)
    return data["clip_id"].isin(_plain_and_disguised(clips, data)["clip_id"])


def is_disguised(data: pd.DataFrame) -> "pd.Series[bool]":
    """Which rows of a record came with an exported backbone."""
    return data["clip_id"].str.contains(":", regex=False)


def seen_patients(
    workspace: Workspace,
    data: pd.DataFrame,
    *,
    predicted: pd.DataFrame | None = None,
    links: pd.DataFrame | None = None,
) -> set[str]:
    """The workspace's patients who are in these rows of a run's record, and all who are linked to them.

    Another workspace has other pseudonyms, so a patient is also recognised by a source file's hash, or by the frames'
    hashes, which outlast a change of header. Clips that were only `predicted` are in no public manifest, so they and
    the `links` of their patients must be given.
    """
    if data.empty:
        return set()
    clips = workspace.read(CLIPS, ["clip_id", "patient_id", "source_sha256"])
    if predicted is not None:
        clips = pd.concat([clips, predicted[clips.columns]]).drop_duplicates("clip_id")
    frames = workspace.read(FRAMES, ["clip_id", "sha256", "blank"])
    linked = linked_groups(workspace.read(LINKS) if links is None else links)
    clips = _plain_and_disguised(clips.assign(patient=clips["patient_id"]), data)
    patients = clips["patient"]
    known = clips["patient_id"].isin(data["patient_id"]) | clips["source_sha256"].isin(data["source_sha256"])
    known |= clips["clip_id"].isin(
        _clips_with_same_pictures(_plain_and_disguised(frames[~frames["blank"]], data), data)
    )
    groups = patients.map(lambda patient: linked.get(patient, patient))
    return set(patients[groups.isin(groups[known])])


def held_out_but_seen(workspace: Workspace, data: pd.DataFrame, splits: "pd.Series[str]") -> "pd.Series[str]":
    """The entries of `splits`, which is indexed by patient, that would inflate a run's results.

    They are the `val` and `test` patients whom it learnt from, and the `test` patients whom it was tuned on.
    """
    tuned_on = data["role"] == Split.VAL
    learnt = splits.index.isin(seen_patients(workspace, data[~tuned_on])) & splits.isin([Split.VAL, Split.TEST])
    tuned = splits.index.isin(seen_patients(workspace, data[tuned_on])) & (splits == Split.TEST)
    return splits[learnt | tuned]


def _kept_record(workspace: Workspace, weights_sha256: str) -> Path:
    return workspace.runs / f"seen-{weights_sha256[:16]}.csv"


def _fill_fingerprints(data: pd.DataFrame, fingerprints: pd.DataFrame) -> pd.DataFrame:
    known = dict(zip(fingerprints["clip_id"], fingerprints["fingerprint"], strict=True))
    if "fingerprint" in data:
        known |= dict(data[["clip_id", "fingerprint"]].dropna().itertuples(index=False))
    return data.assign(fingerprint=pd.Series(map(known.get, data["clip_id"]), data.index, dtype=object))


def _disguised(rows: pd.DataFrame, salt: str) -> pd.DataFrame:
    """The rows with `SALT:HASH` for each id and hash that is not disguised already."""

    @cache
    def salted(value: str) -> str:
        return value if ":" in value else f"{salt}:{hashlib.sha256(f'{salt}{value}'.encode()).hexdigest()[:24]}"

    return rows.assign(
        **{name: rows[name].map(salted).astype(str) for name in rows.columns.intersection(IDENTIFYING_COLUMNS)}
    )


def _salts(data: pd.DataFrame) -> set[str]:
    return {clip_id.partition(":")[0] for clip_id in data["clip_id"].unique() if ":" in clip_id}


def _plain_and_disguised(rows: pd.DataFrame, data: pd.DataFrame) -> pd.DataFrame:
    """A workspace's rows in the clear, and again under each salt that the record has."""
    return pd.concat([rows, *(_disguised(rows, salt) for salt in sorted(_salts(data)))], ignore_index=True)


def _clips_with_same_pictures(frames: pd.DataFrame, data: pd.DataFrame) -> "pd.Series[str]":
    """The clips in `frames` that show what one of the run's did.

    Title cards are ignored. A title card is a picture that several of the run's patients have, or the only picture
    that two cines share.
    """
    here, used = (rows.drop_duplicates(["clip_id", "sha256"]) for rows in (frames, data))
    here, used = (rows.assign(still=~rows["clip_id"].duplicated(keep=False)) for rows in (here, used))
    used = used[used.groupby("sha256")["patient_id"].transform("nunique") == 1]
    shared = here.merge(used, on="sha256", suffixes=("", "_used"))
    is_match = shared.duplicated(["clip_id", "clip_id_used"]) | shared["still"] | shared["still_used"]
    return shared.loc[is_match, "clip_id"]

"""Checks of the runs against the data as it is now, and of the manifests against the log."""

from collections.abc import Iterator
from pathlib import Path

from lusdata.advice import Advice, Command
from lusdata.audit.findings import Finding, errors, warnings
from lusdata.audit.manifests import RESTORE, Snapshot
from lusdata.disk import file_sha256
from lusdata.errors import LusError
from lusdata.manifests.schemas import FRAMES, PUBLIC, RUN_DATA, RUN_DATA_FILE, SPLITS
from lusdata.workspace import history
from lusdata.workspace.labels import chosen_labels
from lusdata.workspace.runs import held_out_but_seen, is_disguised

_TRAIN_AGAIN = Advice("Train them again with {} or {}, or delete their folders.", Command.PRETRAIN, Command.FINETUNE)


def check_runs(snapshot: Snapshot) -> Iterator[Finding]:
    """Find runs that have seen held-out patients, or whose frames or labels have changed since."""
    frame_hashes = snapshot.read(FRAMES).drop_duplicates("frame_id").set_index("frame_id")["sha256"]
    split_of = snapshot.read(SPLITS).set_index("patient_id")["split"]
    label_hashes = chosen_labels(snapshot).sha256_by_frame()
    unreadable, leaking, stale = [], [], []
    for path in sorted(snapshot.runs.glob(f"*/{RUN_DATA_FILE}")):
        run = f"runs/{path.parent.name}"
        try:
            used = RUN_DATA.read(path)
        except LusError:
            unreadable.append(run)
            continue
        seen = held_out_but_seen(snapshot, used, split_of)
        leaking += [f"{run}: {patient_id}, now in {split}" for patient_id, split in seen.items()]
        used = used[~is_disguised(used)]
        now, labelled = used["frame_id"].map(frame_hashes), used.dropna(subset="labels_sha256")
        changes = {
            "gone": used[now.isna()],
            "changed": used[now.notna() & (now != used["sha256"])],
            "labelled differently": labelled[labelled["frame_id"].map(label_hashes) != labelled["labels_sha256"]],
        }
        if counts := [f"{rows['frame_id'].nunique():,} {what}" for what, rows in changes.items() if len(rows)]:
            stale.append(f"{run}: of its frames, {', '.join(counts)}")
    yield from errors(
        "run_leak", leaking, "Held-out patients whom a run has learnt from", _TRAIN_AGAIN, stays_behind=True
    )
    yield from errors(
        "run_damaged", unreadable, "Runs whose record of their data cannot be read", _TRAIN_AGAIN, stays_behind=True
    )
    yield from warnings("run_stale", stale, "Runs whose data has changed since", _TRAIN_AGAIN, stays_behind=True)


def check_history(snapshot: Snapshot) -> Iterator[Finding]:
    """Find manifests whose hash is not the one in the log's last version."""
    try:
        log = history.read_log(snapshot.root)
    except (LusError, OSError):
        advice = "Restore it from a backup, or delete it to start a new log."
        yield from errors("history_damaged", [history.LOG], "Log that cannot be read", advice, stays_behind=True)
        return
    yield from warnings(
        "edited_outside",
        (
            manifest.path
            for manifest in PUBLIC
            if log
            and manifest in snapshot.tables
            and _sha256(snapshot.root / manifest.path) != log[-1].manifests.get(manifest.name)
        ),
        "Manifests that something other than lus has changed",
        Advice("If that was not meant: {}", RESTORE),
    )


def _sha256(path: Path) -> str | None:
    return file_sha256(path) if path.exists() else None

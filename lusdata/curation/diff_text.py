"""A difference between two versions, in a steward's terms."""

from collections import defaultdict
from collections.abc import Iterator

from lusdata.curation.diff import ChangedRow, Diff, Key
from lusdata.wording import count

_MAX_NAMED = 3

# For each manifest: what a row is called, and the key columns that say which one.
_ROWS = {
    "files": ("input file", "file_id"),
    "patients": ("patient", "patient_id"),
    "clips": ("clip", "clip_id"),
    "frames": ("frame", "clip_id"),
    "annotations": ("B-line", "labeller"),
    "reviews": ("labelled frame", "labeller"),
    "guesses": ("guessed B-line", "frame_id"),
    "ratings": ("clip rating", "labeller"),
    "splits": ("patient", "patient_id"),
    "links": ("link", "reason"),
    "fingerprints": ("fingerprint", "clip_id"),
    "signoffs": ("sign-off", "clip_id"),
}
_NAMED_AFTER = {"labeller": "by ", "reason": "for "}

_CHANGES = {
    ("files", "status"): "went from {before} to {after}",
    ("patients", "identity"): "went from identified by {before} to by {after}",
    ("clips", "patient_id"): "moved to another patient",
    ("clips", "frames_sha256"): "got new frames",
    ("clips", "masks_xyxy"): "got other masks",
    ("frames", "sha256"): "replaced",
    ("annotations", "segmentation"): "redrawn",
    ("splits", "split"): "moved from {before} to {after}",
    ("splits", "fold"): "moved to another fold",
    ("fingerprints", "fingerprint"): "recomputed",
    ("fingerprints", "distinct_from"): "with other dismissed look-alikes",
    ("signoffs", "frames_sha256"): "renewed",
}


def describe_diff(diff: Diff) -> Iterator[tuple[str, str]]:
    """Each kind of change, as its manifest's name and a line such as `2 patients moved from val to test: P1, P2`."""
    for name, rows in diff.manifests.items():
        noun, naming = _ROWS[name]
        keys: defaultdict[str, list[Key]] = defaultdict(list, added=list(rows.added), removed=list(rows.removed))
        for row in rows.changed:
            for column in row.before:
                keys[_change(name, column, row)].append(row.key)
        for change, members in keys.items():
            if members:
                names = list(dict.fromkeys(str(key[naming]) for key in members))
                more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
                which = ("in " if name == "frames" else _NAMED_AFTER.get(naming, "")) + ", ".join(names[:_MAX_NAMED])
                yield name, f"{count(len(members), noun)} {change}: {which}{more}"


def _change(manifest: str, column: str, row: ChangedRow) -> str:
    if (manifest, column) == ("clips", "excluded"):
        return "excluded" if row.after[column] else "no longer excluded"
    wording = _CHANGES.get((manifest, column), f"changed in {column}")
    return wording.format(before=row.before[column], after=row.after[column])

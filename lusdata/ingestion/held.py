"""What a workspace knows of the clips that it holds back. They have no row in `subjects` until they are released."""

from lusdata.identity.key import Key
from lusdata.identity.pseudonyms import ClipSubject, Pseudonyms, read_subjects
from lusdata.ingestion.index import read_entries
from lusdata.ingestion.rows import subject_of
from lusdata.ingestion.tasks import HELD, RESULT_JSON, FileResult
from lusdata.workspace.workspace import Workspace


def held_results(workspace: Workspace) -> dict[str, FileResult]:
    """By clip id."""
    paths = sorted(workspace.root.glob(f"{HELD}/*.json"))
    return {path.stem: RESULT_JSON.validate_json(path.read_bytes()) for path in paths}


def held_subjects(workspace: Workspace, key: Key) -> list[ClipSubject]:
    """Whose each held clip is, with the pseudonym that a release would give it."""
    held, known = held_results(workspace), read_subjects(workspace)
    pseudonyms = Pseudonyms(key, known.values())
    return [
        pseudonyms.assign(subject_of(str(entry.source_sha256), held[entry.clip_id].subject, entry.provenance))
        for entry in {entry.clip_id: entry for entry in read_entries(workspace)}.values()
        if entry.clip_id in held and entry.clip_id not in known
    ]

"""Taking a run folder for a new or resumed run, without ever losing work by accident."""

from typing import Any

import pandas as pd

from lusdata.disk import remove
from lusdata.errors import LusError
from lusdata.manifests.schemas import RUN_DATA, RUN_DATA_FILE
from lustrain.data.roles import data_sha256
from lustrain.models.ranks import Ranks
from lustrain.models.tensors import encode_tensors
from lustrain.runs.folder import PROVENANCE, SETTINGS, WEIGHTS, RunFolder
from lustrain.runs.settings import Settings
from lustrain.training.initial_weights import Start
from lustrain.training.provenance import new_provenance, sitting
from lustrain.training.request import Request

_MAY_CHANGE = {"learning_rate", "batch_size", "precision", "strict", "cuda_graphs", "compile", "checkpoint_seconds"}
"""What an explicit resume may change: the cures for a run that diverged, ran out of memory or changed machine."""

_START_COPY = "start"


def refuse_overwriting(folder: RunFolder, request: Request) -> None:
    if folder.finished and not request.overwrite:
        raise LusError(f"{folder.path} holds a finished run. Pass another --name, or --overwrite to replace it.")


def claim(
    folder: RunFolder, request: Request, settings: Settings, start: Start, data: pd.DataFrame, ranks: Ranks
) -> None:
    """Record the run in its folder. An unfinished run there is resumed, if it is this very run."""
    refuse_overwriting(folder, request)
    changed = {}
    if folder.resumable and not request.overwrite:
        provenance = folder.provenance()
        changed = _changes(folder, settings, allowed=_MAY_CHANGE if request.resume else set())
        if provenance["data"]["sha256"] != data_sha256(data):
            raise LusError(
                f"The frames, labels or split have changed since {folder.path} began, so it cannot be resumed. "
                "`lus log` shows what changed. Pass --overwrite to start again, or another --name."
            )
    else:
        if not request.overwrite and any(folder.path.glob("[!.]*")) and not (folder.path / RUN_DATA_FILE).exists():
            raise LusError(f"{folder.path} holds files that are not a run's. Pass another --name.")
        remove(folder.path)
        provenance = new_provenance(settings, start, data)
        folder.write(RUN_DATA_FILE, RUN_DATA.encode(data))
        if start.name is None:
            folder.write(f"{_START_COPY}/{WEIGHTS}", encode_tensors(start.weights))
            if len(start.seen):
                folder.write(f"{_START_COPY}/{RUN_DATA_FILE}", RUN_DATA.encode(start.seen))
    provenance["sittings"].append(sitting(settings, ranks, changed))
    recorded = settings.model_copy(update={"backbone": start.name or f"./{_START_COPY}"})
    folder.write(SETTINGS, recorded.to_toml().encode())
    folder.write_json(PROVENANCE, provenance)


def _changes(folder: RunFolder, settings: Settings, *, allowed: set[str]) -> dict[str, Any]:
    before = settings.resolve([settings.read(folder.path / SETTINGS)]).model_dump()
    # The backbone's hash stands for it: the same weights may be named by another path.
    now = settings.model_dump(exclude={"backbone"})
    changed = {key: {"from": before[key], "to": value} for key, value in now.items() if value != before[key]}
    if refused := [f"{key} was {before[key]}, now {now[key]}" for key in changed if key not in allowed]:
        raise LusError(
            f"{folder.path} holds an unfinished run with other settings ({'; '.join(refused[:4])}). "
            "Pass --resume alone to go on with it, --overwrite to start again, or another --name."
        )
    return changed

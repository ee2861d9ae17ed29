"""`lus predict`: checking the call, and choosing the model and the workspace. `work.py` does the rest."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from loky import cpu_count

from lusdata.advice import Command, Placeholder
from lusdata.disk import StrPath, file_sha256, normalised
from lusdata.errors import LusError
from lusdata.identity.withdrawals import inherit_tombstones
from lusdata.ingestion.dispatch import Workers
from lusdata.ingestion.request import InputRequest
from lusdata.manifests.predictions import CLIPS_FILE, SCORING_VERSION
from lusdata.manifests.schemas import CLIPS
from lusdata.workspace.workspace import Workspace
from lustrain.prediction import identities
from lustrain.prediction.built_in import model as built_in
from lustrain.prediction.folder import ModelIdentity, open_folder
from lustrain.prediction.network_files import Precision
from lustrain.prediction.onnx_network import OnnxNetwork
from lustrain.prediction.report import Predictions
from lustrain.prediction.scorer import Scorer
from lustrain.prediction.stored_model import StoredModel, find_model
from lustrain.prediction.work import PredictionWork
from lustrain.runs.folder import RunFolder

_USUAL_RUN = "finetune"
_MOST_WORKERS_ON_A_GPU = 4
"""By default. Each holds its own copy of PyTorch and the network in the GPU's memory."""
_log = logging.getLogger(__name__)


def predict(
    paths: StrPath | Sequence[StrPath] | None = None,
    *,
    out: StrPath,
    model: StrPath | None = None,
    workspace: StrPath = ".",
    patient_pattern: str | None = None,
    source: str | None = None,
    key_file: StrPath | None = None,
    pictures: bool = False,
    video: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
) -> Predictions:
    """Find and count the B-lines in the scans under `paths`, or without paths, in the workspace's own clips.

    After an interruption, the same call goes on where it stopped.

    Args:
        out: The folder for the results. Earlier predictions in it stay, and their clips are not counted again.
        model: A fine-tuning run's folder or its name in the workspace, an exported detector file, or `built-in`. By
            default it is the workspace's `finetune` run, and the built-in model if there is none.
        workspace: Gives its key, patients and steward's rulings, and comes to know the new files' patients. If the
            current folder is not a workspace, one is made beside `out`.
        patient_pattern: As for `lusdata.ingest`, and so are `source`, `key_file`, `workers` and `scheduler`.
        pictures: Draw the frame of each clip that shows its count best.
        video: Draw every frame, as a WebM video for each clip.
        overwrite: Replace the earlier predictions in `out`, and what an earlier pattern said of these files.

    >>> predictions = lustrain.predict(out="counts", workspace="study")
    >>> all(0 <= clip.b_line_count <= 10 for clip in predictions.clips if clip.assessable), predictions.ok
    (True, True)
    """
    request = None if paths is None else InputRequest.checked(paths, patient_pattern, source)
    if request is None and (patient_pattern or source or key_file):
        raise LusError(
            "A pattern, a source or a key is for new files, and no path is given.",
            "Name the files, or leave it out to count the workspace's own clips.",
        )
    if request is None and (overwrite or not Path(out, CLIPS_FILE).exists()):
        _require_own_clips(Path(workspace))
    stored = _choose_detector(workspace, model)
    precision = stored.precision if stored else Precision.FLOAT32
    # Loading it here also refuses a device that is not there, before anything is written.
    if (
        stored
        and not scheduler
        and stored.uses_gpu(device)
        and not isinstance(stored.load(device).network, OnnxNetwork)
    ):
        precision, workers = Precision.FLOAT32, min(cpu_count(), _MOST_WORKERS_ON_A_GPU) if workers is None else workers
    pool = Workers(workers, scheduler)
    weights_sha256, threshold = (stored.weights_sha256, stored.threshold) if stored else (None, None)
    identity = ModelIdentity(weights_sha256, threshold, SCORING_VERSION, precision, file_sha256(built_in.NETWORK))
    with open_folder(normalised(out), overwrite=overwrite) as folder:
        # Nothing can be added to an earlier release's counts, but their patients must still be kept up to date.
        earlier = folder.marker.model if folder.by_earlier_release and request is None else None
        if not earlier:
            folder.require_model(identity)
        opened, key = identities.open_workspace(folder, workspace, key_file, for_new_files=request is not None)
        if key and key_file and os.access(opened.private, os.W_OK):
            with opened.change() as change:
                inherit_tombstones(change, key, key_file)
                change.commit("predict: took over the key's forgotten patients")
        scorer = Scorer(stored, device, 1, pictures, video)
        work = PredictionWork(folder, opened, key, earlier or identity, scorer, pool, reads_files=request is not None)
        with work:
            if earlier:
                _log.warning("%s was counted by an old rule, so only its patients are brought up to date.", folder.root)
                return work.save([])
            outcomes = work.read_files(request, key, afresh=overwrite) if request and key else work.own_clips()
            return work.save(work.score_ingested(outcomes))


def _choose_detector(workspace: StrPath, model: StrPath | None) -> StoredModel | None:
    """None where the built-in model is to work alone."""
    if model is None:
        model = _USUAL_RUN if RunFolder(Workspace(Path(workspace)).runs / _USUAL_RUN).finished else built_in.NAME
    return None if model == built_in.NAME else find_model(workspace, model)


def _require_own_clips(workspace: Path) -> None:
    if not (workspace / CLIPS.path).exists() or Workspace.open(workspace).read(CLIPS, ["clip_id"]).empty:
        raise LusError(
            f"No scans are named, and {workspace.absolute()} is not a workspace with clips.",
            "Name them as in {}, or run {} first.",
            *(Command.PREDICT(Placeholder("PATH"), out=Placeholder("DIR")), Command.INGEST(Placeholder("PATH"))),
        )

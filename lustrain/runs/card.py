"""The model card: what a run is, what it learnt from, how it scored, and what it cannot be trusted with."""

import logging
from collections.abc import Sequence
from pathlib import Path

from lusdata.manifests.schemas import POCUS
from lusdata.wording import render_template
from lusdata.workspace.licences import POCUS_CREDIT
from lustrain.metrics.summary import held_out_evaluations
from lustrain.runs.folder import RunFolder
from lustrain.runs.lineage import TRAINING_DATA, lineage, training_data
from lustrain.runs.provenance import OriginKind
from lustrain.runs.settings import TORCHVISION_RESNETS
from lustrain.runs.stage_settings import STAGE_SETTINGS

CARD = "MODEL_CARD.md"

_log = logging.getLogger(__name__)


def refresh_card(run: RunFolder, home: Path | None = None) -> None:
    """Write the card into `home`, with the evaluations there. With no `home`, the run has just finished.

    Whatever goes wrong is only a warning, so that a card never costs a finished training or evaluation.
    """
    try:
        if home is None:
            run.write_json(TRAINING_DATA, training_data(run).to_json())
        RunFolder(home or run.path).write(CARD, model_card(run, home or run.path).encode())
    except Exception as error:
        _log.warning("The model card could not be written (%s: %s). All else is saved.", type(error).__name__, error)


def model_card(run: RunFolder, home: Path, *, normalisation: Sequence[Sequence[float]] = ()) -> str:
    """The card as Markdown, with the evaluations that are stored in `home`.

    `normalisation`, the colour means and deviations of an exported backbone, makes it the card of that export.
    """
    provenance, sha256 = run.provenance(), run.weights_sha256()
    values = {
        "name": run.path.resolve().name,
        "run": provenance,
        "settings": run.settings(STAGE_SETTINGS[provenance.stage]),
        "lineage": lineage(run),
        "training_data": training_data(run),
        "weights_sha256": sha256,
        "evaluations": held_out_evaluations(home, sha256),
        "normalisation": normalisation,
        "torchvision_loads_it": provenance.architecture in TORCHVISION_RESNETS,
    }
    names = {"OriginKind": OriginKind, "POCUS": POCUS, "POCUS_CREDIT": POCUS_CREDIT}
    return render_template("lustrain.runs", "card.md.jinja", values | names)

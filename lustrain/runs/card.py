"""The model card."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2

from lusdata.wording import count, markdown_text
from lusdata.workspace.licences import POCUS_CREDIT
from lustrain.metrics import summary
from lustrain.runs.folder import SETTINGS, RunFolder
from lustrain.runs.lineage import FACTS, backbone_unchecked, training_facts
from lustrain.runs.settings import read_toml

CARD = "MODEL_CARD.md"

_log = logging.getLogger(__name__)


def refresh_card(run: RunFolder, home: Path | None = None) -> None:
    """Write the card into `home`, with the evaluations there; with no `home`, the run has just finished.

    Whatever goes wrong is a warning: a card is not worth a finished training or evaluation.
    """
    try:
        if home is None:
            run.write_json(FACTS, training_facts(run))
        RunFolder(home or run.path).write(CARD, model_card(run, home or run.path).encode())
    except Exception as error:
        _log.warning("The model card could not be written (%s: %s). All else is saved.", type(error).__name__, error)


def model_card(run: RunFolder, home: Path, *, exported: bool = False) -> str:
    """`exported`: the card of the run's backbone alone, with the way to load it."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"number": "{:,}".format, "text": markdown_text, "table": _table, "counted": count}
    sha256 = run.weights_sha256()
    return environment.get_template("card.md.jinja").render(
        name=run.path.resolve().name,
        run=run.provenance(),
        settings=stored_settings(run),
        facts=training_facts(run),
        backbone_unchecked=backbone_unchecked(run),
        weights_sha256=sha256,
        evaluations=_evaluations(home, sha256),
        exported=exported,
        summary=summary,
        pocus_credit=POCUS_CREDIT,
    )


def stored_settings(run: RunFolder) -> dict[str, Any]:
    return dict(read_toml(run.path / SETTINGS).get(run.provenance()["stage"], {}))


def _evaluations(home: Path, sha256: str) -> list[dict[str, Any]]:
    """Those on held-out patients, and of these very weights: runs from two places can share a name."""
    records = []
    for split in ("test", "all"):
        with suppress(OSError, ValueError):
            records.append(json.loads((home / summary.folder_name(split) / summary.METRICS).read_bytes()))
    return [record for record in records if record.get("weights_sha256") == sha256]


def _table(rows: Sequence[Sequence[str]]) -> str:
    lines = [[markdown_text(cell) for cell in row] for row in rows]
    lines.insert(1, ["---"] * len(rows[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)

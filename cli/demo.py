"""lus demo."""

from pathlib import Path
from typing import Annotated

import typer

from lusdata.advice import Command, quoted
from lusdata.errors import LusError
from lusdata.wording import count

from .options import DeviceOption, next_step, remember_workspace

app = typer.Typer()

_SOURCE = "simulated"
_NEW_PATIENT = "new_patient"
_DIALYSIS = "dialysis"
_PREDICTIONS = "predictions"
_KEY = "a public key for simulated patients"


@app.command()
def demo(
    context: typer.Context,
    workspace: Annotated[
        Path,
        typer.Option(
            "--workspace",
            "-w",
            envvar="LUS_WORKSPACE",
            metavar="DIR",
            help="The folder for the demo. An earlier demo in it is replaced.",
        ),
    ] = Path("lus-demo"),
    patients: Annotated[
        int,
        typer.Option(
            metavar="N", min=6, help="How many patients to simulate for training. The dialysis study has half as many."
        ),
    ] = 24,
    seed: Annotated[
        int,
        typer.Option(metavar="N", min=0, help="Another seed gives other patients, another split and another training."),
    ] = 0,
    steps: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Train for only this many steps in each stage, for a shorter demo."),
    ] = None,
    device: DeviceOption = "auto",
    data_only: Annotated[
        bool,
        typer.Option(
            "--data-only",
            help="Only write the simulated DICOM files, labels and spreadsheets, to try the commands yourself.",
        ),
    ] = False,
) -> None:
    """Try every step on simulated patients.

    It goes from DICOM files to a trained detector and the report of a dialysis study, and needs no download.
    """
    from lusdata.simulate.cohort import simulate_cohort
    from lusdata.simulate.dialysis import ULTRAFILTRATION, simulate_dialysis
    from lusdata.simulate.people import ZONES

    _clear_earlier_demo(workspace)
    cohort = simulate_cohort(workspace, patients=patients, seed=seed)
    typer.echo(f"Simulated {count(len(cohort.clips), 'clip')} of {count(patients, 'patient')} in {cohort.dicom}.")
    study = simulate_dialysis(workspace / _DIALYSIS, patients=patients // 2, seed=seed)
    typer.echo(
        f"Simulated {count(len(study.treatments), 'dialysis treatment')} of {count(patients // 2, 'other patient')} in "
        f"{study.dicom}, with {study.counts.name} and {study.clinical.name} beside it."
    )
    if data_only:
        # A number past the cohort's, and one of those that come twice.
        later = {"patients": 1, "first_patient": 100 * patients + 1, "sites": len(ZONES), "frames": 8}
        new = simulate_cohort(workspace / _NEW_PATIENT, seed=seed, **later)
        typer.echo(f"Simulated two visits of one more patient, at all {len(ZONES)} zones, in {new.dicom}.")
        remember_workspace(workspace)
        next_step(Command.INGEST(cohort.dicom))
        return
    _fix_key(workspace)
    predictions, clinical = workspace / _PREDICTIONS, ["--clinical", study.clinical]
    training = ["--preset", "demo", "--seed", seed, "--device", device, *(["--steps", steps] if steps else [])]
    for command in (
        ["ingest", cohort.dicom, "--source", _SOURCE],
        ["labels", "import", cohort.labels],
        ["labels", "import", cohort.ratings],
        ["split", "--by-patient", "--seed", seed],
        ["pretrain", *training],
        ["finetune", *training],
        ["audit", "--html", workspace / "audit.html"],
        ["evaluate", "--device", device],
        ["predict", study.dicom, "--out", predictions, "--source", _SOURCE, "--pictures", "--device", device],
        ["clips", "assign", "--order", ",".join(study.order)],
        ["labels", "import", study.counts],
        ["labels", "agreement", "--predictions", predictions],
        ["score", predictions, *clinical],
        ["report", predictions, *clinical, "--against", ULTRAFILTRATION, "--out", workspace / "report"],
    ):
        arguments = [*map(str, command), "--workspace", str(workspace)]
        typer.echo(f"\n$ lus {' '.join(map(quoted, arguments))}")
        if status := context.find_root().command.main(arguments, "lus", standalone_mode=False):
            raise typer.Exit(status)


def _clear_earlier_demo(workspace: Path) -> None:
    """Only a workspace that has the demo's key, and knows of nothing but simulated clips, is replaced."""
    from lusdata.disk import normalised, remove
    from lusdata.identity.key import KEY_FILE
    from lusdata.manifests.predictions import MARKER
    from lusdata.manifests.schemas import CLIPS, SUBJECTS
    from lusdata.simulate.people import ISSUER
    from lusdata.study.workspaces import workspace_of
    from lusdata.workspace.journal import FOLDERS
    from lusdata.workspace.workspace import Workspace

    key, clips, predictions = workspace / KEY_FILE, workspace / CLIPS.path, workspace / _PREDICTIONS
    taken = LusError(f"{workspace} holds other data.", "Give the demo a folder of its own with --workspace.")
    predicted = (predictions / MARKER).exists()
    if predicted and workspace_of(normalised(predictions)) != workspace.resolve():
        raise taken
    if not any((workspace / folder).exists() for folder in FOLDERS):
        return
    sources = set(CLIPS.read(clips, ["source"])["source"]) if clips.exists() else set()
    if not key.exists() or key.read_bytes() != _KEY.encode() or sources - {_SOURCE}:
        raise taken
    if set(Workspace(workspace).read(SUBJECTS, ["issuer"])["issuer"]) - {ISSUER}:
        raise taken
    for folder in (*[_PREDICTIONS] * predicted, *FOLDERS - {"runs"}):
        remove(workspace / folder)
    for run in ("pretrain", "finetune"):
        remove(workspace / "runs" / run)


def _fix_key(workspace: Path) -> None:
    """So that the pseudonyms, and with them the manifests, are the same for everyone."""
    from lusdata.identity.key import KEY_FILE
    from lusdata.workspace.workspace import Workspace

    Workspace(workspace).folder("private")
    (workspace / KEY_FILE).write_text(_KEY)

"""lus patients."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import lusdata
from lusdata.advice import Command, Placeholder
from lusdata.errors import LusError
from lusdata.wording import count

from .clips import print_affected
from .options import HERE, JsonOption, WorkspaceOption, next_step, print_json

if TYPE_CHECKING:
    from lusdata.stewardship.forgetting import Forgotten

app = typer.Typer()

_PATIENTS = typer.Argument(
    metavar="PATIENT",
    help="The patients, by their pseudonyms or hospital ids, or by one of their clips or source files.",
)


@app.command("list")
def list_patients(
    workspace: WorkspaceOption = HERE,
    doubtful: Annotated[
        bool, typer.Option("--doubtful", help="List only the patients whose identity is unknown or in doubt.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """List the patients by their pseudonyms."""
    from lusdata.workspace.workspace import Workspace

    patients = lusdata.list_patients(workspace=workspace, doubtful=doubtful)
    if json:
        typer.echo(patients.to_json(orient="records", indent=2))
        return
    typer.echo(patients.fillna("-").to_string(index=False) if len(patients) else "No such patients.")
    if len(patients) and Workspace.open(workspace).has_private:
        who, table = Placeholder("PATIENT"), Placeholder("FILE.csv")
        rulings = Command.PATIENTS_LINK(table), Command.PATIENTS_CONFIRM(who)
        next_step(
            "{} shows who a patient is. {} records that two are one person, and {} that an unknown one is someone new.",
            Command.PATIENTS_LOOKUP(who),
            *rulings,
        )
    else:
        next_step("{} names the next step.", Command.STATUS)


@app.command()
def lookup(
    patient: Annotated[
        str,
        typer.Argument(
            metavar="PATIENT", help="A pseudonym, hospital id or name, or one of the patient's clips or source files."
        ),
    ],
    workspace: WorkspaceOption = HERE,
    json: JsonOption = False,
) -> None:
    """Show who is behind a pseudonym, or the reverse.

    It needs the workspace's private/ folder, and prints real identities.
    """
    people = lusdata.look_up(patient, workspace=workspace)
    if json:
        print_json([asdict(person) for person in people])
        return
    for person in people:
        typer.echo(person.patient_id)
        for label, values in (("id", person.real_ids), ("name", person.names), ("born", person.birth_dates)):
            typer.echo(f"  {label}: {', '.join(values) or 'unknown'}")
        for clip_id, file in person.files.items():
            typer.echo(f"  {clip_id}: {file}")
    next_step("{} names the next step.", Command.STATUS)


@app.command()
def link(
    links: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE.csv | A B",
            help="A table with the columns `patient` and `same_as`, or the two patients themselves.",
        ),
    ],
    workspace: WorkspaceOption = HERE,
) -> None:
    """Record that two ids belong to the same person.

    This also gives an unknown patient their hospital id.
    """
    if len(links) > 2:
        raise LusError("Give one table, or two patients.")
    linked = lusdata.link_patients(Path(links[0]) if len(links) == 1 else [(links[0], links[1])], workspace=workspace)
    for old, kept in linked.renamed.items():
        typer.echo(f"{old} is now {kept}{', a new patient' if kept in linked.new_patients else ''}.")
    typer.echo(f"Linked {count(len(linked.renamed), 'patient')}.")
    next_step("{} brings the split up to date.", Command.SPLIT)


@app.command()
def unlink(
    patient: Annotated[str, typer.Argument(metavar="PATIENT", help="The patient, by their pseudonym or hospital id.")],
    workspace: WorkspaceOption = HERE,
) -> None:
    """Undo a patient's links and confirmations."""
    parts = lusdata.unlink_patient(patient, workspace=workspace)
    typer.echo(f"Their clips now belong to {count(len(parts), 'patient')}: {', '.join(parts)}.")
    typer.echo("Those who are now unknown again are in no split.")
    next_step("{} lists them.", Command.PATIENTS_LIST(doubtful=True))


@app.command()
def confirm(
    patients: Annotated[list[str] | None, _PATIENTS] = None,
    workspace: WorkspaceOption = HERE,
    everyone: Annotated[bool, typer.Option("--all", help="Confirm every unknown patient.")] = False,
) -> None:
    """Confirm that unknown patients are separate people.

    A patient is unknown if their files have no id. Only once they are confirmed or linked can they join a split.
    """
    if bool(patients) == everyone:
        raise LusError("Name the patients, or give --all.", "{} shows them.", Command.PATIENTS_LIST(doubtful=True))
    typer.echo(
        f"Confirmed {count(len(lusdata.confirm_patients(patients or None, workspace=workspace)), 'unknown patient')}."
    )
    next_step("{} brings the split up to date.", Command.SPLIT)


@app.command()
def forget(
    patients: Annotated[list[str], _PATIENTS],
    workspace: WorkspaceOption = HERE,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
) -> None:
    """Erase patients who have withdrawn their consent.

    Their frames, labels and counts are erased for good, and their files are not ingested again. It names every run and
    every recorded copy that had them. The source files are not touched.
    """

    def ask(plan: "Forgotten") -> bool:
        clips = count(len(plan.affected.clip_ids), "clip")
        typer.echo(f"{', '.join(plan.patient_ids)}: {clips}, {count(plan.frames, 'frame')} and their labels.")
        if plan.linked_patients:
            typer.echo(f"Linked, and kept unless you name them too: {', '.join(plan.linked_patients)}.")
        if plan.unknown_nearby:
            nearby = ", ".join(plan.unknown_nearby)
            typer.echo(f"Unknown patients whose files may be theirs, kept unless you name them too: {nearby}.")
        return yes or typer.confirm("Forget them? This cannot be undone", err=True)

    if (forgotten := lusdata.forget_patients(patients, workspace=workspace, confirm=ask)) is None:
        raise typer.Abort
    typer.echo("Forgotten. Their source files are untouched.")
    print_affected(forgotten.affected)
    next_step("{} checks the workspace.", Command.AUDIT)

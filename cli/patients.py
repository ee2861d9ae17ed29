"""lus patients."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lusdata.errors import LusError
from lusdata.wording import count

from .clips import print_affected
from .options import HERE, JsonOption, WorkspaceOption, next_step, print_json

if TYPE_CHECKING:
    from lusdata.stewardship.forgetting import Forgotten

app = typer.Typer()

_PATIENTS = typer.Argument(metavar="PATIENT...", help="Pseudonyms, real ids, clip ids or source files.")


@app.command("list")
def list_patients(
    workspace: WorkspaceOption = HERE,
    doubtful: Annotated[bool, typer.Option("--doubtful", help="Only unknown and doubtful patients.")] = False,
    json: JsonOption = False,
) -> None:
    """List patients by pseudonym."""
    from lusdata.stewardship.linking import list_patients
    from lusdata.workspace.workspace import Workspace

    patients = list_patients(workspace=workspace, doubtful=doubtful)
    if json:
        typer.echo(patients.to_json(orient="records", indent=2))
        return
    typer.echo(patients.fillna("-").to_string(index=False) if len(patients) else "No such patients.")
    advice = "`lus patients lookup PATIENT`, then `lus patients link FILE.csv` or `lus patients confirm PATIENT`."
    next_step(advice if len(patients) and Workspace.open(workspace).has_private else "`lus status`.")


@app.command()
def lookup(
    patient: Annotated[str, typer.Argument(help="A pseudonym, real id, name, clip id or source file.")],
    workspace: WorkspaceOption = HERE,
    json: JsonOption = False,
) -> None:
    """Show who a pseudonym is, or a person's pseudonym. Needs private/."""
    from lusdata.stewardship.directory import look_up

    people = look_up(patient, workspace=workspace)
    if json:
        print_json([asdict(person) for person in people])
        return
    for person in people:
        typer.echo(person.patient_id)
        for label, values in (("id", person.real_ids), ("name", person.names), ("born", person.birth_dates)):
            typer.echo(f"  {label}: {', '.join(values) or 'unknown'}")
        for clip_id, file in person.files.items():
            typer.echo(f"  {clip_id}: {file}")
    next_step("`lus status`.")


@app.command()
def link(
    links: Annotated[
        list[str], typer.Argument(metavar="FILE.csv | A B", help="A table with `patient` and `same_as`, or one pair.")
    ],
    workspace: WorkspaceOption = HERE,
) -> None:
    """Rule that two ids are one person, or give unknown patients their real ids."""
    from lusdata.stewardship.linking import link_patients

    if len(links) > 2:
        raise LusError("Give one CSV file, or two patients.")
    linked = link_patients(Path(links[0]) if len(links) == 1 else [(links[0], links[1])], workspace=workspace)
    for old, kept in linked.renamed.items():
        typer.echo(f"{old} is now {kept}{', a new patient' if kept in linked.new_patients else ''}.")
    typer.echo(f"Linked {count(len(linked.renamed), 'patient')}.")
    next_step("`lus split --by-patient`.")


@app.command()
def unlink(
    patient: Annotated[str, typer.Argument(help="A pseudonym or real id.")], workspace: WorkspaceOption = HERE
) -> None:
    """Undo the links and confirmations that made a patient."""
    from lusdata.stewardship.linking import unlink_patient

    parts = unlink_patient(patient, workspace=workspace)
    typer.echo(f"Their clips now belong to {count(len(parts), 'patient')}: {', '.join(parts)}.")
    typer.echo("Any who are unknown again are in no split.")
    next_step("`lus patients list --doubtful`.")


@app.command()
def confirm(
    patients: Annotated[list[str] | None, _PATIENTS] = None,
    workspace: WorkspaceOption = HERE,
    everyone: Annotated[bool, typer.Option("--all", help="Every unknown patient.")] = False,
) -> None:
    """Rule that unknown patients are separate people, so that they can join a split."""
    from lusdata.stewardship.linking import confirm_patients

    if bool(patients) == everyone:
        raise LusError("Name the patients, or give --all. `lus patients list --doubtful` shows them.")
    typer.echo(f"Confirmed {count(len(confirm_patients(patients or None, workspace=workspace)), 'unknown patient')}.")
    next_step("`lus split --by-patient`.")


@app.command()
def forget(
    patients: Annotated[list[str], _PATIENTS],
    workspace: WorkspaceOption = HERE,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Remove patients who withdrew consent, for good, and keep them from being ingested again."""
    from lusdata.stewardship.forgetting import forget_patients

    def ask(plan: "Forgotten") -> bool:
        clips = count(len(plan.affected.clip_ids), "clip")
        typer.echo(f"{', '.join(plan.patient_ids)}: {clips}, {count(plan.frames, 'frame')} and their labels.")
        if plan.linked_patients:
            typer.echo(f"Linked, and kept unless you name them too: {', '.join(plan.linked_patients)}.")
        return yes or typer.confirm("Forget them? This cannot be undone", err=True)

    if (forgotten := forget_patients(patients, workspace=workspace, confirm=ask)) is None:
        raise typer.Abort
    typer.echo("Forgotten. Their source files are untouched.")
    print_affected(forgotten.affected)
    next_step("`lus audit`.")

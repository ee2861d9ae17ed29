"""lus audit, lus signoff and lus share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lusdata.advice import Command, Placeholder
from lusdata.wording import count

from .options import HERE, JsonOption, WorkspaceOption, next_step, print_json, worded

if TYPE_CHECKING:
    from lusdata.audit.findings import Audit, Finding

app = typer.Typer()

_MAX_SHOWN = {"error": 10, "warning": 3}
_SHARE = Command.SHARE(Placeholder("OUT"))


@app.command()
def audit(
    html: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Also write a web page with the verdict and a picture of every clip, for `lus signoff`.",
        ),
    ] = None,
    json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> None:
    """Check the workspace for identifiers, leaks and damage.

    It looks for identifiers outside private/, patients on two sides of the split, and missing or changed files. The
    exit status is 1 if it finds an error.
    """
    from lusdata.audit.job import audit_workspace

    result = audit_workspace(workspace=workspace, html=html)
    if json:
        print_json(result.as_dict())
    else:
        _print_findings(result.findings)
        _print_verdict(result)
        if html:
            typer.echo(f"Wrote {html}.")
        if not result.ok:
            next_step("put the errors right, then run {} again.", Command.AUDIT)
        elif result.pixels_reviewed:
            next_step("{} makes a copy for a collaborator, and {} names the other steps.", _SHARE, Command.STATUS)
        elif html:
            next_step(
                "look at every clip on that page, then run {}.", Command.SIGNOFF(html, steward=Placeholder("NAME"))
            )
        else:
            next_step("watch the clips and sign them off in {}.", Command.REVIEW)
    raise typer.Exit(0 if result.ok else 1)


@app.command()
def signoff(
    page: Annotated[
        Path, typer.Argument(metavar="PAGE", help="The page from `lus audit --html` that you have looked through.")
    ],
    steward: Annotated[
        str, typer.Option(metavar="NAME", help="Your name or role. It is recorded, and goes into shared copies.")
    ],
    clip: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Sign off only this clip. It can be repeated.")
    ] = None,
    code: Annotated[
        str | None,
        typer.Option(
            metavar="CODE", help="The code that the page shows. It makes sure that you sign the version that you saw."
        ),
    ] = None,
    workspace: WorkspaceOption = HERE,
) -> None:
    """Record that an audit page's clips show no identifier.

    It signs off the page's unreviewed clips. If the page has none, it signs them all, with you as a second reviewer. A
    clip that has changed since the page was written stays unreviewed. You can also sign off clips in `lus review`.
    """
    from lusdata.workspace.signoff import sign_off

    result = sign_off(page, steward=steward, clip_ids=clip or (), code=code, workspace=workspace)
    typer.echo(f"Signed off {count(len(result.signed), 'clip')}; {len(result.unreviewed):,} unreviewed.")
    if result.need_code:
        added = count(len(result.need_code), "clip")
        typer.echo(f"Not signed: {added} added when the page was written again, which an open browser would not show.")
        again = Command.SIGNOFF(page, steward=steward, code=Placeholder("CODE"))
        next_step("load the page again and look at the clips marked `added`, then run {} with the page's code.", again)
        raise typer.Exit(1)
    if result.unreviewed:
        next_step("review the other clips in {}.", Command.REVIEW)
    else:
        next_step("{} makes a copy for a collaborator.", _SHARE)


@app.command()
def share(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder for the copy.")],
    name: Annotated[
        str, typer.Option(metavar="TITLE", help="The title of the data set, for its data sheet.")
    ] = "Lung ultrasound frames",
    json: JsonOption = False,
    workspace: WorkspaceOption = HERE,
) -> None:
    """Make an audited copy of the data for a collaborator.

    The copy holds frames, labels, a data sheet and Croissant metadata, and no real identities. Every clip must have
    been signed off, unless it is published or simulated.
    """
    from lusdata.share.job import AuditFailedError, share_workspace

    try:
        result = share_workspace(out, workspace=workspace, name=name)
    except AuditFailedError as error:
        if json:
            print_json({"findings": [finding.as_dict() for finding in error.findings]})
        else:
            _print_findings(error.findings)
        typer.echo(f"Error: {worded(error.message)}", err=True)
        raise typer.Exit(1) from error
    if json:
        print_json(vars(result) | {"audit": result.audit.as_dict()})
        return
    _print_findings(result.audit.findings)
    sizes = count(result.patients, "patient"), count(result.clips, "clip"), count(result.frames, "frame")
    typer.echo(f"Copied {', '.join(sizes)} to {out}.")
    for licence, clips in result.licences.items():
        typer.echo(f"  {count(clips, 'clip')} as {licence}")
    for reason, clips in result.left_out.items():
        typer.echo(f"Left out {count(clips, 'clip')} ({reason}).")
    _print_verdict(result.audit)
    next_step("read {}, then send the folder.", out / "DATASHEET.md")


def _print_verdict(result: "Audit") -> None:
    for gap in result.not_checked:
        typer.echo(f"Not checked ({gap.topic}): {gap.reason}")
    typer.echo(result.verdict)


def _print_findings(findings: Iterable["Finding"]) -> None:
    for finding in findings:
        level = typer.style(finding.level.capitalize(), fg="red" if finding.level == "error" else "yellow", bold=True)
        typer.echo(f"{level}: {finding.message}: {finding.count:,}")
        shown = finding.private_items[: _MAX_SHOWN[finding.level]]
        for item in shown:
            typer.echo(f"    {item if item.isprintable() else ascii(item)}")
        if finding.count > len(shown):
            typer.echo(f"    and {finding.count - len(shown):,} more")
        typer.echo(f"  {worded(finding.advice)}")

"""lus review."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lusdata.advice import Command

from .options import HERE, WorkspaceOption, next_step

if TYPE_CHECKING:
    from lustrain import TrainedDetector

app = typer.Typer()


@app.command()
def review(
    browser: Annotated[
        bool, typer.Option(help="Open the app in your browser. With --no-browser, only its link is printed.")
    ] = True,
    port: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            max=65535,
            help="The port to listen on. By default it is 8437, or any free port if that one is taken.",
        ),
    ] = None,
    workspace: WorkspaceOption = HERE,
) -> None:
    """Label, count, mask and sign off clips in your browser.

    It starts a web app that only this computer can reach, and runs until you press Ctrl-C.
    """
    from lusdata.review.server import review_workspace

    services = {"load_detector": _load_detector}
    server = review_workspace(workspace=workspace, port=port, browser=browser, services=services)
    typer.echo(server.link)
    typer.echo("Whoever has this link can see and change the workspace. Ctrl-C stops the app.", err=True)
    if not browser:
        typer.echo(
            f"On another computer, first run: ssh -L {server.port}:127.0.0.1:{server.port} THIS_MACHINE", err=True
        )
    server.wait()
    next_step("{} names the next step.", Command.STATUS)


def _load_detector(run: Path) -> "TrainedDetector":
    """Only a clinician who asks for pre-annotations needs lustrain."""
    from lustrain import load_detector

    return load_detector(run, device="cpu")

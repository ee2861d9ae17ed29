"""What a workspace holds, and what comes next. It reads manifests alone: checking them is the audit's job."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from lusdata.disk import StrPath
from lusdata.display import Displayed
from lusdata.manifests.schemas import (
    CLIPS,
    FILES,
    FRAMES,
    LINKS,
    PATIENTS,
    RATINGS,
    RUN_DATA,
    RUN_DATA_FILE,
    SIGNOFFS,
    SPLITS,
    FileStatus,
)
from lusdata.wording import without_private
from lusdata.workspace.cohort import NO_SPLIT, PLACE_UNKNOWN, SIDES, UNKNOWN_IDENTITIES, is_usable, leaks
from lusdata.workspace.diff import list_versions
from lusdata.workspace.history import Version
from lusdata.workspace.labels import chosen_labels
from lusdata.workspace.signoff import unreviewed_clips
from lusdata.workspace.workspace import Workspace

Stage = Literal["pretrain", "finetune"]
RunState = Literal["unfinished", "finished", "evaluated"]

_STAGES = {"pretrain": "learn a backbone from the frames", "finetune": "train the B-line detector"}
_AMOUNTS = ["n_frames", "labelled_frames", "b_lines"]


@dataclass(frozen=True)
class Size:
    patients: int
    clips: int
    frames: int
    labelled_frames: int
    """Reviewed, with or without B-lines."""
    b_lines: int
    """Where several labelled a frame, those of the labeller who trains."""


@dataclass(frozen=True)
class Run:
    name: str
    stage: Stage
    state: RunState
    comparison: str | None = None
    """The `lus compare` that it is a part of."""


@dataclass(frozen=True)
class Status(Displayed):
    workspace: Path
    version: Version | None
    """The latest; None in a copy without history/."""
    has_private: bool
    files: dict[str, int]
    """By status."""
    total: Size
    sources: dict[str, Size]
    splits: dict[str, Size]
    """Of the clips that training can use. `NO_SPLIT` holds the patients who have none."""
    unused_clips: int
    """Excluded, or not B-mode."""
    rated_clips: int
    unsigned_clips: int
    """Not excluded, and without a sign-off on their present frames."""
    unknown_patients: int
    doubtful_patients: int
    unsplit_patients: int
    """Known patients whom `lus split` would add."""
    leaks: int
    """Groups of linked patients that lie on two sides."""
    runs: tuple[Run, ...]

    @property
    def next_step(self) -> str:
        """The first stage of the pipeline that is still to do."""
        advice = self._data_step() or self._model_step()
        return advice if self.has_private or not self.total.clips else without_private(advice)

    def _as_text(self) -> str:
        return f"{super()._as_text()}\nNext: {self.next_step}"

    def _data_step(self) -> str | None:
        if not self.splits:
            if self.files["held"]:
                return "`lus clips held` to review the held files, or `lus ingest PATH` to add others."
            return "`lus ingest PATH` to add B-mode DICOM, videos or images."
        if self.leaks:
            return "`lus split --by-patient` for the ways out of the leak."
        if self.unsplit_patients:
            first = "" if self.total.labelled_frames else " If you have labels, `lus labels import PATH` first."
            return f"`lus split --by-patient` to assign the patients who are in no split.{first}"
        if set(self.splits) == {NO_SPLIT}:
            return f"`lus patients list` shows the unknown patients. {PLACE_UNKNOWN.for_shell()}"
        return None

    def _model_step(self) -> str:
        own = [run for run in self.runs if not run.comparison]
        done = {stage: [run for run in own if run.stage == stage and run.state != "unfinished"] for stage in _STAGES}
        if not (detectors := done["finetune"]):
            if not self._b_lines_in("pretrain", "train"):
                meanwhile = "" if done["pretrain"] else " `lus pretrain` needs no labels."
                if "train" not in self.splits:
                    return f"`lus ingest PATH` to add patients to label, since none is in train.{meanwhile}"
                return f"`lus labels select` for training frames to label, then `lus labels import PATH`.{meanwhile}"
            stage = "finetune" if done["pretrain"] or any(run.stage == "finetune" for run in own) else "pretrain"
            if started := [run for run in own if run.stage == stage]:
                return f"`lus {stage} --resume{_naming('--name', started)}`, unless that run is still going."
            return f"`lus {stage}{_naming('--backbone', done['pretrain'])}` to {_STAGES[stage]}."
        evaluated = [run for run in detectors if run.state == "evaluated"]
        if not evaluated and "test" in self.splits:
            if not self._b_lines_in("test"):
                return "`lus labels select` for test frames to label, then `lus labels import PATH`."
            return f"`lus evaluate{_naming('--name', detectors)}` to score the detector on the test patients."
        model = min(evaluated or detectors, key=lambda run: run.name != run.stage).name
        return (
            f"`lus predict PATH --model {shlex.quote(model)} --out predictions` to find B-lines in new clips, then "
            "`lus score predictions` for each patient's 8-site score."
            + ("" if evaluated else " No patient is in test, so nothing says how good this detector is.")
        )

    def _b_lines_in(self, *splits: str) -> int:
        return sum(size.b_lines for split, size in self.splits.items() if split in splits)


def workspace_status(*, workspace: StrPath = ".") -> Status:
    """Count what is there. It writes nothing and needs no private/."""
    opened = Workspace.open(workspace)
    clips = _clips_with_labels(opened)
    patients = opened.read(PATIENTS, ["patient_id", "identity", "doubt"])
    splits = opened.read(SPLITS, ["patient_id", "split", "fold"])
    files = opened.read(FILES, ["status"])["status"].value_counts()
    unknown = patients["identity"].isin(UNKNOWN_IDENTITIES)
    usable = clips[is_usable(clips)]
    split = usable["patient_id"].map(splits.set_index("patient_id")["split"]).astype(object).fillna(NO_SPLIT)
    versions = list_versions(workspace=opened)
    return Status(
        workspace=opened.root,
        version=versions[-1] if versions else None,
        has_private=opened.has_private,
        files={status: int(files.get(status, 0)) for status in FileStatus},
        total=_size(clips),
        sources={str(source): _size(members) for source, members in clips.groupby("source")},
        splits={name: _size(usable[split == name]) for name in (*SIDES, NO_SPLIT) if (split == name).any()},
        unused_clips=len(clips) - len(usable),
        rated_clips=opened.read(RATINGS, ["clip_id"])["clip_id"].nunique(),
        unsigned_clips=len(unreviewed_clips(clips, opened.read(SIGNOFFS, ["clip_id", "frames_sha256"]))),
        unknown_patients=int(unknown.sum()),
        doubtful_patients=int(patients["doubt"].notna().sum()),
        unsplit_patients=int((~unknown & ~patients["patient_id"].isin(splits["patient_id"])).sum()),
        leaks=len(leaks(splits, opened.read(LINKS, ["patient_id", "other_patient_id"]))),
        runs=tuple(_run(path.parent) for path in sorted(opened.runs.glob(f"*/{RUN_DATA_FILE}"))),
    )


def _naming(option: str, runs: list[Run]) -> str:
    """The option that names one of these runs, unless the command finds one by its default name."""
    if not runs or any(run.name == run.stage for run in runs):
        return ""
    return f" {option} {shlex.quote(runs[0].name)}"


def _clips_with_labels(workspace: Workspace) -> pd.DataFrame:
    clips = workspace.read(CLIPS, ["clip_id", "patient_id", "source", "n_frames", "frames_sha256", "mode", "excluded"])
    frames, labels = workspace.read(FRAMES, ["frame_id", "clip_id"]), chosen_labels(workspace)
    clip_of = frames.drop_duplicates("frame_id").set_index("frame_id")["clip_id"]
    for name, ids in (("labelled_frames", labels.reviews["frame_id"]), ("b_lines", labels.annotations["image_id"])):
        clips[name] = clip_of.reindex(ids).value_counts().reindex(clips["clip_id"], fill_value=0).to_numpy()
    return clips


def _size(clips: pd.DataFrame) -> Size:
    return Size(clips["patient_id"].nunique(), len(clips), *(int(clips[name].sum()) for name in _AMOUNTS))


def _run(folder: Path) -> Run:
    roles = RUN_DATA.read(folder / RUN_DATA_FILE, ["role"])["role"]
    stage: Stage = "finetune" if (roles == "train").any() else "pretrain"
    state: RunState = "unfinished"
    if (folder / "weights.safetensors").exists():
        state = "evaluated" if (folder / "evaluation/metrics.json").exists() else "finished"
    family = folder.name.partition(".")[0]
    return Run(folder.name, stage, state, family if (folder.parent / family / "comparison.json").exists() else None)

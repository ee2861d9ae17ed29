"""What a workspace holds, and what comes next. Status believes the manifests: checking them is the audit's job."""

import json
from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import Path

import pandas as pd

from lusdata.advice import Advice, Command, Placeholder
from lusdata.disk import StrPath
from lusdata.display import Displayed
from lusdata.manifests import schemas
from lusdata.manifests.schemas import RUN_DATA, RUN_DATA_FILE, WEIGHTS_FILE, FileStatus, Split
from lusdata.study.progress import StudyProgress, study_progress
from lusdata.workspace import cohort
from lusdata.workspace.cohort import NO_SPLIT
from lusdata.workspace.history import Version, read_log
from lusdata.workspace.labels import chosen_labels
from lusdata.workspace.signoff import unreviewed_clips, withheld_clips
from lusdata.workspace.workspace import Workspace

_PATH = Placeholder("PATH")
_INGEST, _IMPORT, _SELECT = Command.INGEST(_PATH), Command.LABELS_IMPORT(_PATH), Command.LABELS_SELECT
_COUNT_WITHOUT_TRAINING = Advice(
    "{} counts B-lines with the built-in model, which needs no labels or training.", Command.PREDICT(out="predictions")
)


class RunStage(StrEnum):
    """Each value is also the default name of that stage's run."""

    PRETRAIN = auto()
    FINETUNE = auto()


class RunState(StrEnum):
    UNFINISHED = auto()
    FINISHED = auto()
    EVALUATED = auto()


@dataclass(frozen=True)
class Size:
    patients: int
    clips: int
    frames: int
    labelled_frames: int
    """Frames that were reviewed, whether or not they have B-lines."""
    b_lines: int
    """Where several labelled a frame, only the B-lines that training uses."""


@dataclass(frozen=True)
class RunStatus:
    name: str
    stage: RunStage
    state: RunState
    comparison: str | None = None
    """The name of the `lus compare` that made this run, if one did."""


@dataclass(frozen=True)
class Status(Displayed):
    workspace: Path
    version: Version | None
    """The latest version, or None in a copy without history/."""
    has_private: bool
    files: dict[str, int]
    """The number of input files with each `FileStatus`."""
    total: Size
    sources: dict[str, Size]
    splits: dict[str, Size]
    """Counts the clips that training can use. `NO_SPLIT` holds the patients who are in no split."""
    unused_clips: int
    """Clips that are excluded or not B-mode."""
    rated_clips: int
    counted_zones: dict[str, int]
    """For each rater of a table of counts, how many zones they have counted."""
    corrections: int
    """The model's counts that a person has overruled."""
    unsigned_clips: int
    """Clips that are not excluded, and have no sign-off on their present frames."""
    withheld_clips: int
    """Those of them that are neither published nor simulated, whose pixels therefore cannot leave."""
    unknown_patients: int
    doubtful_patients: int
    unsplit_patients: int
    """Known patients whom `lus split` would add."""
    leaks: int
    """Groups of linked patients that lie on two sides of the split."""
    runs: tuple[RunStatus, ...]
    study: StudyProgress

    @property
    def advice(self) -> Advice:
        """The next step: that of the study, that of training a detector, or both where either may be meant."""
        training = self._data_step() or self._training_step() or self._evaluation_step()
        means_to_train = self.runs or (self.total.labelled_frames and set(self.splits) != {NO_SPLIT})
        if training is None:
            advice = self.study.advice if self.study.predictions else self._prediction_step()
        elif self.leaks or not (self.splits or self.study.has_begun):
            advice = training
        elif not self.splits:
            advice = self.study.advice
        elif means_to_train:
            is_waiting = self.study.has_begun and not self.study.report_is_current
            advice = Advice.joined([training, self.study.advice if is_waiting else ""])
        else:
            begun = self.study.advice if self.study.has_begun else ""
            counting = "" if self.study.predictions else _COUNT_WITHOUT_TRAINING
            advice = Advice.joined([begun, counting, Advice("To train your own detector: {}", training)])
        return advice if self.has_private or not self.total.clips else advice.for_shared_copy()

    @property
    def next_step(self) -> str:
        """`advice`, worded for the command line."""
        return self.advice.for_shell()

    def _as_text(self) -> str:
        return f"{super()._as_text()}\nNext: {self.next_step}"

    def _data_step(self) -> Advice | None:
        if not self.splits:
            if self.files[FileStatus.HELD]:
                return Advice("{} lists the held files, and {} adds others.", Command.CLIPS_HELD, _INGEST)
            if self.files[FileStatus.PREDICTED] and not self.total.clips:
                again = Command.PREDICT(_PATH, out="predictions")
                return Advice("{} counts the B-lines again, since no folder of predictions was found.", again)
            return Advice("{} adds B-mode scans, as DICOM, videos or images.", _INGEST)
        if self.leaks:
            return Advice("{} shows how to mend the leak between the splits.", Command.SPLIT)
        if self.unsplit_patients:
            first = "" if self.total.labelled_frames else Advice(" If you have labels, run {} first.", _IMPORT)
            return Advice("{} assigns the patients who are in no split.{}", Command.SPLIT, first)
        if set(self.splits) == {NO_SPLIT}:
            listing = Advice("{} shows the unknown patients.", Command.PATIENTS_LIST)
            return Advice.joined([listing, cohort.PLACE_UNKNOWN])
        return None

    def _training_step(self) -> Advice | None:
        if self._finished(RunStage.FINETUNE):
            return None
        resume = "{} goes on with the unfinished run, unless it is still running."
        if started := self._runs_of(RunStage.FINETUNE):
            return Advice(resume, Command.FINETUNE(resume=True, **_naming("name", started)))
        backbones = self._finished(RunStage.PRETRAIN)
        if not backbones and (started := self._runs_of(RunStage.PRETRAIN)):
            return Advice(resume, Command.PRETRAIN(resume=True, **_naming("name", started)))
        if not self._has_b_lines(Split.PRETRAIN, Split.TRAIN):
            if Split.TRAIN not in self.splits:
                return Advice("{} adds patients to label, since none is in the training split.", _INGEST)
            without = Advice("Without labels, {} learns from simulated frames alone.", Command.FINETUNE)
            return Advice.joined([self._labelling_step("training"), without])
        if backbones:
            return Advice("{} trains the B-line detector.", Command.FINETUNE(**_naming("backbone", backbones)))
        sentence = "{} trains the B-line detector. To learn from the unlabelled frames as well, run {} first."
        return Advice(sentence, Command.FINETUNE, Command.PRETRAIN)

    def _evaluation_step(self) -> Advice | None:
        detectors = self._finished(RunStage.FINETUNE)
        if any(run.state is RunState.EVALUATED for run in detectors) or Split.TEST not in self.splits:
            return None
        if not self._has_b_lines(Split.TEST):
            return self._labelling_step("test")
        return Advice("{} tests the detector on the test patients.", Command.EVALUATE(**_naming("name", detectors)))

    def _prediction_step(self) -> Advice:
        detectors = self._finished(RunStage.FINETUNE)
        evaluated = [run for run in detectors if run.state is RunState.EVALUATED]
        model = min(evaluated or detectors, key=lambda run: run.name != run.stage).name
        call = Command.PREDICT(_PATH, model=model, out="predictions")
        untested = "" if evaluated else "No patient is in test, so nothing says how good this detector is."
        counts = self.study.advice if self.study.has_counts else ""
        return Advice.joined([Advice("{} counts the B-lines in new scans with your detector.", call), untested, counts])

    def _labelling_step(self, side: str) -> Advice:
        browser = Advice("{} lets you label frames of the {} patients in your browser.", Command.REVIEW, side)
        if self.withheld_clips:  # Their frames cannot be written out for another program yet.
            return Advice("{} If you have labels already, {} reads them.", browser, _IMPORT)
        return Advice("{} For another program, {} writes frames and {} reads labels.", browser, _SELECT, _IMPORT)

    def _runs_of(self, stage: RunStage) -> list[RunStatus]:
        """The user's runs of this stage, leaving out those that a comparison made."""
        return [run for run in self.runs if run.stage is stage and not run.comparison]

    def _finished(self, stage: RunStage) -> list[RunStatus]:
        return [run for run in self._runs_of(stage) if run.state is not RunState.UNFINISHED]

    def _has_b_lines(self, *splits: Split) -> bool:
        return any(size.b_lines for split, size in self.splits.items() if split in splits)


def workspace_status(*, workspace: StrPath = ".") -> Status:
    """Count the files, patients, clips, labels, runs and predictions, and name the next step.

    It needs no private/.

    >>> status = lusdata.workspace_status(workspace="study")
    >>> [run.name for run in status.runs], status.unsplit_patients
    (['finetune', 'pretrain'], 0)
    """
    opened = Workspace.open(workspace)
    return opened.at_one_version(lambda: _status(opened))


def _status(opened: Workspace) -> Status:
    clips, versions = _clips_with_label_counts(opened), read_log(opened.root)
    patients, splits = opened.read(schemas.PATIENTS), opened.read(schemas.SPLITS)
    files = opened.read(schemas.FILES, ["status"])["status"].value_counts()
    counted = opened.read(schemas.ZONE_RATINGS, ["labeller"])["labeller"].value_counts().to_dict()
    unknown = patients["identity"].isin(cohort.UNKNOWN_IDENTITIES)
    usable = clips[cohort.is_usable(clips)]
    split = usable["patient_id"].map(splits.set_index("patient_id")["split"]).astype(object).fillna(NO_SPLIT)
    return Status(
        workspace=opened.root,
        version=versions[-1] if versions else None,
        has_private=opened.has_private,
        files={status.value: int(files.get(status, 0)) for status in FileStatus},
        total=_size(clips),
        sources={str(source): _size(members) for source, members in clips.groupby("source")},
        splits={name: _size(usable[split == name]) for name in (*cohort.SIDES, NO_SPLIT) if (split == name).any()},
        unused_clips=len(clips) - len(usable),
        rated_clips=opened.read(schemas.RATINGS, ["clip_id"])["clip_id"].nunique(),
        counted_zones={str(name): int(number) for name, number in sorted(counted.items())},
        corrections=len(opened.read(schemas.CORRECTIONS, ["clip_id"])),
        unsigned_clips=len(unreviewed_clips(clips, opened.read(schemas.SIGNOFFS))),
        withheld_clips=len(withheld_clips(opened)),
        unknown_patients=int(unknown.sum()),
        doubtful_patients=int(patients["doubt"].notna().sum()),
        unsplit_patients=int((~unknown & ~patients["patient_id"].isin(splits["patient_id"])).sum()),
        leaks=len(cohort.leaks(splits, opened.read(schemas.LINKS))),
        runs=tuple(_run_status(path.parent) for path in sorted(opened.runs.glob(f"*/{RUN_DATA_FILE}"))),
        study=study_progress(opened, set(usable["clip_id"])),
    )


def _naming(option: str, runs: list[RunStatus]) -> dict[str, str]:
    """The option that names one of these runs, unless the command would find one by its default name."""
    return {} if any(run.name == run.stage for run in runs) else {option: runs[0].name}


def _clips_with_label_counts(workspace: Workspace) -> pd.DataFrame:
    columns = ["clip_id", "patient_id", "source", "n_frames", "frames_sha256", "mode", "excluded"]
    clips, labels = workspace.read(schemas.CLIPS, columns), chosen_labels(workspace)
    frames = workspace.read(schemas.FRAMES, ["frame_id", "clip_id"])
    clip_of = frames.drop_duplicates("frame_id").set_index("frame_id")["clip_id"]
    for name, ids in (("labelled_frames", labels.reviews["frame_id"]), ("b_lines", labels.annotations["image_id"])):
        clips[name] = clip_of.reindex(ids).value_counts().reindex(clips["clip_id"], fill_value=0).to_numpy()
    return clips


def _size(clips: pd.DataFrame) -> Size:
    sums = (int(clips[name].sum()) for name in ("n_frames", "labelled_frames", "b_lines"))
    return Size(clips["patient_id"].nunique(), len(clips), *sums)


def _run_status(folder: Path) -> RunStatus:
    state = RunState.UNFINISHED
    if (folder / WEIGHTS_FILE).exists():
        state = RunState.EVALUATED if (folder / "evaluation/metrics.json").exists() else RunState.FINISHED
    # A comparison called `table` names its runs `table.seed0...`.
    family = folder.name.partition(".")[0]
    is_compared = (folder.parent / family / "comparison.json").exists()
    return RunStatus(folder.name, _stage_of(folder), state, family if is_compared else None)


def _stage_of(folder: Path) -> RunStage:
    try:
        return RunStage(json.loads((folder / "provenance.json").read_bytes())["stage"])
    except (OSError, ValueError, KeyError, TypeError):
        # A run that is just starting has only its record of frames.
        roles = RUN_DATA.read(folder / RUN_DATA_FILE, ["role"])["role"]
        return RunStage.FINETUNE if (roles == Split.TRAIN).any() else RunStage.PRETRAIN

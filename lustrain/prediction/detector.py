"""Finding B-lines in frames with a trained detector."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch
from torchvision.ops import nms

from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH, Grey
from lustrain.detections import MIN_SCORE, Detections
from lustrain.models.backbone import ResNet
from lustrain.models.faster_rcnn.model import Detector
from lustrain.models.hardware import pick_device
from lustrain.models.tensors import read_tensors
from lustrain.prediction.clip_score import Thumbnail, thumbnail
from lustrain.runs.folder import SETTINGS, WEIGHTS, RunFolder
from lustrain.runs.stage_settings import FinetuneSettings

_BATCH_PIXELS = 2**19


def resize(frame: Grey, width: int, height: int) -> Grey:
    """The one way in which a frame becomes a network's input, in training and after it."""
    method = cv2.INTER_AREA if width < frame.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(frame, (width, height), interpolation=method), np.uint8)


@dataclass(frozen=True)
class TrainedDetector:
    model: Detector = field(repr=False)
    """In evaluation mode."""
    threshold: float
    """The operating threshold, fixed when it was trained."""

    def detect(
        self, frames: Iterable[Grey], *, min_score: float | None = None, masks: bool = False
    ) -> Iterator[Detections]:
        """Stream each 616x480 frame's detections from `min_score` up, which is the operating threshold by default."""
        width, height = self.model.settings.input_width, self.model.settings.input_height
        # Each frame is reduced as it comes, since its source may reuse the array.
        reduced = ((resize(frame, width, height), thumbnail(frame)) for frame in frames)
        while batch := list(islice(reduced, max(1, _BATCH_PIXELS // (width * height)))):
            yield from self._detect(batch, self.threshold if min_score is None else min_score, masks)

    @torch.no_grad()
    def _detect(self, batch: Sequence[tuple[Grey, Thumbnail]], min_score: float, masks: bool) -> list[Detections]:
        settings, device = self.model.settings, self.model.proposer.anchors.device
        to_frame = np.tile([FRAME_WIDTH / settings.input_width, FRAME_HEIGHT / settings.input_height], 2)
        pictures = np.stack([picture for picture, _ in batch])
        boxes, scores, table = self.model.candidates(torch.from_numpy(pictures).to(device))
        found = []
        for (_, small), own_boxes, own_scores, own_table in zip(
            batch, boxes.cpu(), scores.cpu(), table.chunk(len(boxes)), strict=True
        ):
            kept = nms(own_boxes, own_scores, settings.nms_iou)
            kept = kept[own_scores[kept].double() >= max(min_score, 1e-6)]
            best = float(own_scores.max()) if own_scores.max() >= MIN_SCORE else 0.0
            outlines = None
            if masks and settings.masks and len(kept):
                outlines = self.model.masks(own_table, own_boxes[None, kept].to(device))[0].sigmoid().cpu().numpy()
            boxes_xyxy = own_boxes[kept].numpy() * to_frame
            found.append(Detections(boxes_xyxy, own_scores[kept].double().numpy(), outlines, best, small))
        return found


def load_detector(run: StrPath, *, device: str = "auto") -> TrainedDetector:
    """The detector in a finished fine-tuning run's folder. It needs no workspace and no network."""
    folder = RunFolder(Path(run))
    if not folder.finished:
        advice = "Finish it with `lus finetune --resume`" if folder.resumable else "Run `lus finetune` first"
        raise LusError(f"{folder.path} holds no finished detector. {advice}.")
    provenance = folder.provenance()
    if provenance.get("stage") != FinetuneSettings.stage:
        raise LusError(f"{folder.path} holds a backbone, not a detector. Run `lus finetune` on it first.")
    settings = FinetuneSettings.resolve([FinetuneSettings.read(folder.path / SETTINGS)])
    with torch.random.fork_rng(devices=[]):
        model = Detector(ResNet(settings.architecture), settings)
    try:
        model.load_state_dict(read_tensors(folder.path / WEIGHTS))
    except RuntimeError as error:
        raise LusError(f"The weights in {folder.path} do not fit the {SETTINGS} beside them.") from error
    model.to(pick_device(device), memory_format=torch.channels_last)  # type: ignore[call-overload]
    return TrainedDetector(model.eval(), provenance["summary"]["threshold"])

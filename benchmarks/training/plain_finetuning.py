"""torchvision's own Mask R-CNN in float32, with PIL transforms on each picture in a DataLoader."""

from collections.abc import Callable
from pathlib import Path

import torch
from PIL import Image, ImageDraw
from torch import Tensor, nn
from torch.utils.data import Dataset
from torchvision import ops, tv_tensors
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.transforms import v2

from lusdata.geometry import FRAME_WIDTH
from lusdata.workspace.workspace import Workspace
from lustrain.data.labelled import labelled_frames
from lustrain.models.backbone import build_backbone
from lustrain.models.faster_rcnn.pyramid import Pyramid
from lustrain.runs.stage_settings import FinetuneSettings

from .timing import frames_per_second

Example = tuple[Tensor, dict[str, Tensor]]


class Examples(Dataset[Example]):
    def __init__(self, workspace: Path, mode: str, transform: Callable[..., tuple[Image.Image, Tensor]]) -> None:
        labelled = labelled_frames(Workspace.open(workspace), None).within(["train"])
        self._paths, self._lines = [workspace / path for path in labelled.frames["path"]], labelled.lines
        self._mode, self._transform = mode, transform

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Example:
        picture = Image.open(self._paths[index]).convert(self._mode)
        masks = []
        for line in self._lines[index]:
            masks.append(Image.new("L", picture.size))
            ImageDraw.Draw(masks[-1]).polygon(line.polygons[0], fill=1)
        picture, moved = self._transform(
            picture, tv_tensors.Mask(torch.cat([*map(v2.functional.pil_to_tensor, masks)]))
        )
        moved = moved.as_subclass(Tensor)
        moved = moved[moved.any(dim=1).sum(dim=1).minimum(moved.any(dim=2).sum(dim=1)) > 1]
        target = {
            "boxes": ops.masks_to_boxes(moved),
            "labels": torch.ones(len(moved), dtype=torch.long),
            "masks": moved,
        }
        return v2.functional.pil_to_tensor(picture) / 255, target


class Features(nn.Module):
    """The same backbone and pyramid as lus trains, in the form that torchvision takes."""

    def __init__(self, settings: FinetuneSettings) -> None:
        super().__init__()
        self.body = build_backbone(settings)
        self.body.freeze(settings.frozen_stages)
        self.pyramid = Pyramid(self.body.channels, settings)
        self.out_channels = settings.pyramid_channels

    def forward(self, pictures: Tensor) -> dict[str, Tensor]:
        return {str(number): level for number, level in enumerate(self.pyramid(self.body(pictures)))}


def measure(workspace: Path, settings: FinetuneSettings, device: torch.device) -> float:
    """With the network, input, anchors and numbers of proposals and samples of `settings`."""
    width, mask_width, scale = settings.pyramid_channels, settings.mask_head_width, settings.input_width / FRAME_WIDTH
    levels = [str(number) for number in range(len(settings.strides))]
    sizes = tuple(tuple(size * scale for size in level) for level in settings.anchor_sizes)
    model = detection.MaskRCNN(
        Features(settings),
        min_size=settings.input_height,
        max_size=settings.input_width,
        image_mean=[0],
        image_std=[1],
        rpn_anchor_generator=AnchorGenerator(sizes, (settings.anchor_ratios,) * len(sizes)),
        rpn_pre_nms_top_n_train=settings.candidates // len(levels),
        rpn_post_nms_top_n_train=settings.proposals,
        rpn_batch_size_per_image=settings.anchor_samples,
        box_roi_pool=ops.MultiScaleRoIAlign(levels, 7, 2),
        box_head=TwoMLPHead(width * 49, settings.box_head_width),
        box_predictor=FastRCNNPredictor(settings.box_head_width, 2),
        box_batch_size_per_image=settings.box_samples,
        mask_roi_pool=ops.MultiScaleRoIAlign(levels, 14, 2),
        mask_head=MaskRCNNHeads(width, [mask_width] * settings.mask_head_depth, 1),
        mask_predictor=MaskRCNNPredictor(mask_width, mask_width, 2),
    )
    transform = v2.Compose(
        [
            v2.Resize((settings.input_height, settings.input_width)),
            v2.RandomAffine(
                settings.rotation_degrees,
                (settings.shift,) * 2,
                settings.zoom,
                interpolation=v2.InterpolationMode.BILINEAR,
            ),
            v2.RandomHorizontalFlip(),
            v2.ColorJitter(settings.tone, settings.tone),
        ]
    )
    optimiser = torch.optim.AdamW([part for part in model.to(device).parameters() if part.requires_grad], 1e-4)
    return _time(model, optimiser, Examples(workspace, "L", transform), settings.batch_size, device)


def measure_paper(workspace: Path, batch_size: int, device: torch.device) -> float:
    """Mask R-CNN on ResNet-50 as it comes, at a short side of 800, with flips."""
    model = detection.maskrcnn_resnet50_fpn(weights=None, weights_backbone=None, num_classes=2).to(device)
    optimiser = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9, weight_decay=1e-4)
    return _time(model, optimiser, Examples(workspace, "RGB", v2.RandomHorizontalFlip()), batch_size, device)


def _time(
    model: nn.Module, optimiser: torch.optim.Optimizer, examples: Examples, batch_size: int, device: torch.device
) -> float:
    def step(batch: list[Example]) -> float:
        pictures = [picture.to(device, non_blocking=True) for picture, _ in batch]
        targets = [{name: part.to(device, non_blocking=True) for name, part in target.items()} for _, target in batch]
        loss = torch.stack(list(model(pictures, targets).values())).sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return float(loss.detach())

    return frames_per_second(step, examples, batch_size, device, collate=list)

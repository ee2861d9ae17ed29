"""DetCo as it is usually written: float32, and PIL transforms on each picture in a DataLoader."""

import copy
import random
from pathlib import Path

import torch
from PIL import Image, ImageFilter
from torch import Tensor
from torch.utils.data import Dataset
from torchvision import transforms

from lustrain.models.backbone import Backbone
from lustrain.models.detco.loss import detco_loss
from lustrain.models.detco.model import Encoder, Queues
from lustrain.runs.stage_settings import PretrainSettings

from .timing import frames_per_second


class Views(Dataset[list[Tensor]]):
    def __init__(self, paths: list[Path], settings: PretrainSettings) -> None:
        self._paths, self._patch, self._cell = paths, settings.patch_size, round(settings.patch_size * 85 / 64)
        shared = [
            transforms.RandomApply([transforms.ColorJitter(0.4, 0.4)], p=0.8),
            transforms.RandomApply([_blur], p=0.5),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
        ]
        self._view = transforms.Compose([transforms.RandomResizedCrop(settings.view_size, (0.2, 1)), *shared])
        self._jigsaw = transforms.Compose([transforms.RandomResizedCrop(3 * self._cell, (0.6, 1)), *shared])

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> list[Tensor]:
        with Image.open(self._paths[index]) as picture:
            return [part for _ in range(2) for part in (self._view(picture), self._patches(self._jigsaw(picture)))]

    def _patches(self, picture: Tensor) -> Tensor:
        cells = [cell for row in picture.split(self._cell, dim=1) for cell in row.split(self._cell, dim=2)]
        return torch.stack([transforms.RandomCrop(self._patch)(cell) for cell in random.sample(cells, len(cells))])


def _blur(picture: Image.Image) -> Image.Image:
    return picture.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))


def measure(workspace: Path, settings: PretrainSettings, device: torch.device) -> float:
    backbone = Backbone(settings.architecture)
    backbone.freeze(settings.frozen_stages)
    encoder = Encoder(backbone, settings, settings.sub_batches).to(device)
    key_encoder = copy.deepcopy(encoder).requires_grad_(False)
    queues = Queues(settings.queue_size, settings.embedding_size).to(device)
    weights = torch.tensor(settings.level_weights, device=device)
    trained = [parameter for parameter in encoder.parameters() if parameter.requires_grad]
    sgd = settings.optimiser == "sgd"
    optimiser = torch.optim.SGD(trained, 1e-3, momentum=0.9) if sgd else torch.optim.AdamW(trained, 1e-4)

    def step(batch: list[Tensor]) -> float:
        views, patches, key_views, key_patches = (part.to(device, non_blocking=True) for part in batch)
        queries = encoder(views, patches.flatten(0, 1))
        with torch.no_grad():
            for key, query in zip(key_encoder.parameters(), encoder.parameters(), strict=True):
                key.mul_(settings.key_momentum).add_(query, alpha=1 - settings.key_momentum)
            order = torch.randperm(len(views), device=device)
            keys = key_encoder(key_views[order], key_patches[order].flatten(0, 1))[order.argsort()]
        loss = detco_loss(queries, keys, queues.snapshot(), None, weights, settings.temperature)[0]
        queues.push(keys, order)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    frames = Views(sorted(workspace.glob("frames/*/*.png")), settings)
    return frames_per_second(step, frames, settings.batch_size, device)

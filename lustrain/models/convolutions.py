"""Two ways to train a padded 3x3 convolution with fewer multiplications. Weights keep their names and meaning.

Such convolutions are most of a step's work, and PyTorch's kernels already multiply as fast as a CPU can.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

_FEWEST_CHANNELS = 64
"""With fewer, Winograd's transforms cost as much as they save."""

# By a tile's side: the transforms of the input, the kernel and the output (Lavin and Gray, CVPR 2016).
_TRANSFORMS: dict[int, tuple[list[list[float]], ...]] = {
    2: (
        [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
        [[1, 0, 0], [1 / 2, 1 / 2, 1 / 2], [1 / 2, -1 / 2, 1 / 2], [0, 0, 1]],
        [[1, 1, 1, 0], [0, 1, -1, -1]],
    ),
    4: (
        [
            [4, 0, -5, 0, 1, 0],
            [0, -4, -4, 1, 1, 0],
            [0, 4, -4, -1, 1, 0],
            [0, -2, -1, 2, 1, 0],
            [0, 2, -1, -2, 1, 0],
            [0, 4, 0, -5, 0, 1],
        ],
        [
            [1 / 4, 0, 0],
            [-1 / 6, -1 / 6, -1 / 6],
            [-1 / 6, 1 / 6, -1 / 6],
            [1 / 24, 1 / 12, 1 / 6],
            [1 / 24, -1 / 12, 1 / 6],
            [0, 0, 1],
        ],
        [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
    ),
}


def speed_up_convolutions(network: nn.Module) -> None:
    """From now on the network takes the shortcuts while it trains. Its results change only by rounding."""
    for module in network.modules():
        if type(module) is nn.Conv2d:
            layout = module.kernel_size, module.padding, module.dilation, module.groups, module.padding_mode
            if layout == ((3, 3), (1, 1), (1, 1), 1, "zeros"):
                module.__class__ = _FastConvolution


class _FastConvolution(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        rows, columns = input.shape[2:]
        if self.training and max(rows, columns) <= min(2, *self.stride):
            # A jigsaw patch shrinks to one pixel in layer4, where most weights meet only padding.
            weights = self.weight[:, :, 1 : 1 + rows, 1 : 1 + columns].flatten(1).contiguous()
            return nn.functional.linear(input.flatten(1), weights, self.bias)[:, :, None, None]
        wide = min(self.in_channels, self.out_channels) >= _FEWEST_CHANNELS
        if self.training and wide and self.stride == (1, 1) and _winograd_pays(input):
            output = winograd(input, self.weight)
            return output if self.bias is None else output + self.bias[:, None, None]
        return super().forward(input)


def _winograd_pays(pictures: Tensor) -> bool:
    """It was measured to, in float32 on AVX2. Wider vectors multiply faster, but move memory no faster."""
    if pictures.device.type != "cpu" or torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling():
        return False
    return pictures.dtype == torch.float32 and torch.backends.cpu.get_cpu_capability() == "AVX2"


def winograd(pictures: Tensor, kernels: Tensor) -> Tensor:
    """`conv2d(pictures, kernels, padding=1)` by Winograd's minimal filtering, with channels last."""
    count, channels, rows, columns = pictures.shape
    # Large tiles save more multiplications, but their transformed kernels are large, so they need many tiles.
    side = 4 if count * -(-rows // 4) * -(-columns // 4) >= channels else 2
    output: Tensor = _Winograd.apply(pictures, kernels, side)
    return output


class _Winograd(torch.autograd.Function):
    """Tiles and kernels are transformed so that the convolution is one matrix product for each place in a tile."""

    @staticmethod
    def forward(context: Any, pictures: Tensor, kernels: Tensor, side: int) -> Tensor:
        of_input, of_kernel, _ = _transforms(side)
        tiles = _transformed_tiles(pictures, of_input, side, margin=1)
        context.save_for_backward(tiles, kernels)
        context.side = side
        return _pictures_from(tiles @ _transformed_kernels(kernels, of_kernel).mT, side, like=pictures)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (tiles, kernels), side = context.saved_tensors, context.side
        of_input, of_kernel, of_output = _transforms(side)
        by_pictures = by_kernels = None
        if context.needs_input_grad[0]:  # It is a convolution too, with the kernels turned round.
            turned = _transformed_kernels(kernels, of_kernel.flip(1))
            products = _transformed_tiles(gradient, of_input, side, margin=1) @ turned
            by_pictures = _pictures_from(products, side, like=gradient)
        if context.needs_input_grad[1]:
            products = _transformed_tiles(gradient, of_output.T, side, margin=0).mT @ tiles
            by_output = torch.bmm(of_kernel.T.expand(len(kernels), -1, -1), products.transpose(0, 1))
            by_kernels = by_output.unflatten(1, (3, 3)).permute(0, 3, 1, 2)
        return by_pictures, by_kernels, None


@cache
def _transforms(side: int) -> tuple[Tensor, ...]:
    """As matrices that act on a whole flattened tile."""
    along_one_axis = (torch.tensor(rows, dtype=torch.float32) for rows in _TRANSFORMS[side])
    return tuple(torch.kron(matrix, matrix) for matrix in along_one_axis)


def _transformed_kernels(kernels: Tensor, transform: Tensor) -> Tensor:
    """(places, outputs, inputs)."""
    by_output = kernels.permute(0, 2, 3, 1).flatten(1, 2)
    return torch.bmm(transform.expand(len(kernels), -1, -1), by_output).transpose(0, 1)


def _transformed_tiles(pictures: Tensor, transform: Tensor, side: int, *, margin: int) -> Tensor:
    """(places, tiles, channels). Each tile takes in `margin` pixels of its neighbours."""
    channels, rows, columns = pictures.shape[1:]
    padding = (0, 0, margin, margin + -columns % side, margin, margin + -rows % side)
    padded, window = nn.functional.pad(pictures.permute(0, 2, 3, 1), padding), side + 2 * margin
    tiles = padded.unfold(1, window, side).unfold(2, window, side).permute(4, 5, 0, 1, 2, 3)
    return (transform @ tiles.reshape(window**2, -1)).view(len(transform), -1, channels)


def _pictures_from(products: Tensor, side: int, *, like: Tensor) -> Tensor:
    """Transform (places, tiles, channels) back, and put the tiles together as pictures of the size of `like`."""
    (count, _, rows, columns), channels = like.shape, products.shape[2]
    down, across = -(-rows // side), -(-columns // side)
    tiles = (_transforms(side)[2] @ products.flatten(1)).view(side, side, count, down, across, channels)
    whole = tiles.permute(2, 3, 0, 4, 1, 5).reshape(count, down * side, across * side, channels)
    # The result must be no view, since a ReLU may change it in place.
    return whole[:, :rows, :columns].permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last).detach()

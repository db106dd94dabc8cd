"""The landmark network: for each landmark, which cell it is in, where in it, and how surely."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ros2_posenet_training.settings import TrainSettings
from ros2_posenet_training.vision.backbones import Normalise, take_bgr, timm_backbone

BACKBONE = 'mobilenetv4_conv_small.e2400_r224_in1k'
STRIDE = 8
_WIDTH = 64
_ABSENT_BIAS = 4  # At the start, "absent" should hold its own against the many cells.
_SIGMA_PER_SCALE = 1.2  # From the Laplace distribution's scale to the sigma that PnP takes.


def _block(inputs: int, outputs: int, kernel: int = 1, groups: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _freeze_costly(backbone: Any) -> None:
    """Keep the pretrained weights whose gradients would take most of a CPU's time.

    Those are the first layers, for their large activations, and the wide or strided depthwise
    filters, for which oneDNN has no fast kernel. They are few, and generic.
    """
    costly = [backbone.conv_stem, backbone.bn1, backbone.blocks[0][0]]
    for layer in backbone.modules():
        depthwise = isinstance(layer, nn.Conv2d) and layer.groups > 1
        if depthwise and (layer.kernel_size[0] > 3 or layer.stride[0] > 1):
            costly.append(layer)
    for layer in costly:
        layer.requires_grad_(False)


class _Fp32(nn.Module):
    """Runs a strided depthwise layer in fp32. In bf16, oneDNN's backward is six times slower."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast('cpu', enabled=False):
            return self.layer(features.float()).to(features.dtype)


class LandmarkNet(nn.Module):
    HEADS = ('cells', 'absent', 'detail')  # The weights that belong to particular landmarks.

    def __init__(self, count: int, settings: TrainSettings) -> None:
        super().__init__()
        backbone = timm_backbone(BACKBONE, settings)
        take_bgr(backbone.conv_stem)
        blocks = backbone.blocks
        if not settings.from_scratch:
            _freeze_costly(backbone)
        for stage in blocks[2:4]:
            stage[0].dw_mid.conv = _Fp32(stage[0].dw_mid.conv)
        self.to_8 = nn.Sequential(Normalise(), backbone.conv_stem, backbone.bn1, *blocks[:2])
        self.to_16 = blocks[2]
        self.to_32 = blocks[3]
        self.from_8 = _block(64, _WIDTH)
        self.from_16 = _block(96, _WIDTH)
        self.from_32 = _block(128, _WIDTH)
        self.mix_16 = _block(_WIDTH, _WIDTH, 3)
        self.mix_8 = _block(_WIDTH, _WIDTH, 3)
        self.cells = nn.Conv2d(_WIDTH, count, 1)
        self.absent = nn.Linear(128, count)
        # Offset and scale are needed at one cell a landmark, so they are not computed densely.
        self.detail = nn.Parameter(torch.zeros(count, _WIDTH, 3))
        self.detail_bias = nn.Parameter(torch.zeros(count, 1, 3))

    def _encode(self, bgr: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return (N, width, cells) features, (N, L, cells) logits, and the (N, L) absent logit."""
        at_8 = self.to_8(bgr)
        at_16 = self.to_16(at_8)
        at_32 = self.to_32(at_16)
        top = functional.interpolate(self.from_32(at_32), scale_factor=2.0)
        top = functional.interpolate(self.mix_16(top + self.from_16(at_16)), scale_factor=2.0)
        features = self.mix_8(top + self.from_8(at_8))
        logits = self.cells(features).flatten(2)
        absent = self.absent(at_32.mean((2, 3))) + _ABSENT_BIAS
        return features.flatten(2), logits.float(), absent.float()

    def _read(self, features: Tensor, cell: Tensor, bgr: Tensor) -> Tensor:
        """Return u, v and the log of their scale, as read at (N, L, K) cells."""
        # Indexing would export as GatherND, which older ONNX Runtimes botch in a CUDA graph.
        read = features.gather(2, cell.flatten(1)[:, None].expand(-1, _WIDTH, -1))
        read = read.transpose(1, 2).reshape(*cell.shape, _WIDTH)
        # The export folds this table, and the factors, into constants: a GPU pays for each step.
        v, u = ((torch.arange(n // STRIDE).to(self.detail) + 0.5) * STRIDE for n in bgr.shape[1:3])
        u, v = torch.meshgrid(u - 0.5, v - 0.5, indexing='xy')
        centres = torch.stack([u, v, torch.ones_like(u)], 2).flatten(0, 1)
        unit = self.detail.new_tensor([STRIDE / 2, STRIDE / 2, 0.5])
        with torch.autocast(cell.device.type, enabled=False):  # bf16 would round the offsets.
            detail = read.float() @ (unit * self.detail) + unit * self.detail_bias
        return functional.embedding(cell, centres) + detail

    def forward(self, bgr: Tensor) -> Tensor:
        """Return (N, L, 4): u, v, their noise in pixels, and the probability of the peak's cell."""
        features, logits, absent = self._encode(bgr)
        cell = logits.argmax(2, keepdim=True)
        pixel, log_scale = self._read(features, cell, bgr).flatten(2).split([2, 1], 2)
        chance = torch.cat([logits, absent[..., None]], 2).softmax(2).gather(2, cell)
        return torch.cat([pixel, _SIGMA_PER_SCALE * log_scale.exp(), chance], 2)

    def loss(self, bgr: Tensor, target: Tensor) -> Tensor:
        """Cross-entropy over cells plus Laplace likelihood, shared among the four nearest cells."""
        features, logits, absent = self._encode(bgr)
        rows = bgr.shape[1] // STRIDE
        columns = bgr.shape[2] // STRIDE
        shown = target[..., 0].isfinite()
        target = target.nan_to_num()[:, :, None]
        limit = target.new_tensor([columns, rows]) - 1.001
        place = torch.minimum(((target + 0.5) / STRIDE - 0.5).clamp(min=0), limit)
        near = place.floor() + target.new_tensor([[0, 0], [1, 0], [0, 1], [1, 1]])
        share = (1 - (near - place).abs()).prod(-1)
        cell = (near[..., 1] * columns + near[..., 0]).long()
        total = torch.logaddexp(logits.logsumexp(2), absent)
        right = torch.where(shown, (share * logits.gather(2, cell)).sum(2), absent)
        read = self._read(features, cell, bgr)
        pixel = read[..., :2]
        log_scale = read[..., 2]
        laplace = (pixel - target).abs().mean(-1) * (-log_scale).exp() + log_scale
        cross_entropy = total - right
        return (cross_entropy + 2 * shown * (share * laplace).sum(2)).mean()

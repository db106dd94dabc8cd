"""The building blocks that SfMLearner and GeoNet share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

SCALES = 4  # Maps come at 1/2, 1/4, 1/8 and 1/16 of the image.
_POSE_WIDTHS = (16, 32, 64, 128, 256, 256, 256)
_DEPTH_WIDTHS = (32, 64, 128, 256, 512, 512, 512)
_MIN_WIDTH = 8
_CHANGE_GAIN = 4  # Frames differ little from their neighbours.
_MOTION_UNIT = 0.01
_GREY_UNIT = 64


def _conv(inputs: int, outputs: int, kernel: int, stride: int, batch_norm: bool) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=not batch_norm)
    nn.init.kaiming_normal_(conv.weight)
    return nn.Sequential(conv, *[nn.BatchNorm2d(outputs)] * batch_norm, nn.ReLU(inplace=True))


class Encoder(nn.ModuleList):
    """Seven convolutions of stride 2."""

    def __init__(self, inputs: int, widths: Sequence[int], batch_norm: bool) -> None:
        shapes = zip((inputs, *widths), widths, (7, 5, 3, 3, 3, 3, 3), strict=False)
        super().__init__(_conv(*shape, 2, batch_norm) for shape in shapes)

    def forward(self, image: Tensor) -> list[Tensor]:
        return [image := layer(image) for layer in self]


class Decoder(nn.Module):
    """Climbs back through an encoder's features, and gives a map at each scale, finest first."""

    def __init__(self, widths: Sequence[int], outputs: int, batch_norm: bool) -> None:
        super().__init__()
        pairs = list(zip(widths[1:], widths, strict=False))
        self.narrow = nn.ModuleList(_conv(coarse, fine, 1, 1, batch_norm) for coarse, fine in pairs)
        self.mix = nn.ModuleList(_conv(fine, fine, 3, 1, batch_norm) for _, fine in pairs)
        self.heads = nn.ModuleList(nn.Conv2d(width, outputs, 1) for width in widths[:SCALES])

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        top = features[len(self.mix)]
        maps = []
        for level in reversed(range(len(self.mix))):
            skip = features[level]
            enlarged = functional.interpolate(self.narrow[level](top), skip.shape[2:])
            top = self.mix[level](skip + enlarged)
            if level < SCALES:
                maps.append(self.heads[level](top).float())
        return maps[::-1]


def hourglass(inputs: int, outputs: int, width: float, batch_norm: bool) -> nn.Sequential:
    """Return a network from an image to maps: the depth network, or that of the residual flow."""
    widths = [max(round(width * n), _MIN_WIDTH) for n in _DEPTH_WIDTHS]
    return nn.Sequential(Encoder(inputs, widths, batch_norm), Decoder(widths, outputs, batch_norm))


class MotionNet(nn.Module):
    """From five frames to source_from_centre for the outer four: xyz, then Euler angles."""

    def __init__(self, batch_norm: bool) -> None:
        super().__init__()
        self.encoder = Encoder(15, _POSE_WIDTHS, batch_norm)
        self.head = nn.Conv2d(_POSE_WIDTHS[-1], 24, 1)

    def encode(self, images: Tensor) -> list[Tensor]:
        """Sources enter less the centre: the same first layer, rewritten to learn sooner."""
        centre = images[:, 2:3]
        changes = _CHANGE_GAIN * (images[:, [0, 1, 3, 4]] - centre)
        return self.encoder(torch.cat([centre, changes], 1).flatten(1, 2))

    def motions(self, features: list[Tensor]) -> Tensor:
        return _MOTION_UNIT * self.head(features[-1]).float().mean((2, 3)).reshape(-1, 4, 6)

    def forward(self, snippets: Tensor) -> Tensor:
        return self.motions(self.encode(normalise(snippets)))

    @staticmethod
    def mask_decoder() -> Decoder:
        return Decoder(_POSE_WIDTHS[:5], 4, batch_norm=False)


def normalise(snippets: Tensor) -> Tensor:
    """(N, 5, H, W, 3) bytes to (N, 5, 3, H, W), with each frame's mean colour taken out."""
    images = snippets.float().permute(0, 1, 4, 2, 3) / _GREY_UNIT
    return images - images.mean((3, 4), keepdim=True)

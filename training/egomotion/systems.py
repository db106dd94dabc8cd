"""SfMLearner (Zhou et al., 2017) and GeoNet (Yin and Shi, 2018).

Each module's `forward` gives what it knows of the scene, and `motion` is its pose network.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ros2_posenet.geometry.camera import Camera
from ros2_posenet_training.egomotion import synthesis
from ros2_posenet_training.egomotion.networks import SCALES, MotionNet, hourglass, normalise

_SOURCES = [0, 1, 3, 4]


def _exact(like: Tensor) -> torch.autocast:
    """Geometry in bf16 would be off by whole pixels."""
    return torch.autocast(like.device.type, enabled=False)


class _System(nn.Module):
    OUTPUTS: tuple[str, str]

    def __init__(self, view: Camera, width: float, batch_norm: bool) -> None:
        super().__init__()
        self._view = view
        self.motion = MotionNet(batch_norm)
        self.depth = hourglass(3, 1, width, batch_norm)

    def _nearness(self, image: Tensor) -> list[Tensor]:
        """Return inverse depths with a mean of one, which stops them from shrinking to nothing."""
        maps = [output.sigmoid() + 0.01 for output in self.depth(image)]
        return [each / each.mean((2, 3), keepdim=True) for each in maps]

    def _redraw(
        self, images: Tensor, nearness: list[Tensor], motions: Tensor
    ) -> list[tuple[Tensor, Tensor]]:
        """Return, at each scale, the centre frame four times and its redrawing from each source."""
        motions = motions.flatten(0, 1)
        pairs = []
        turn = synthesis.rotation(motions[:, 3:])
        for small, near in zip(
            synthesis.pyramid(images.flatten(0, 1), SCALES), nearness, strict=True
        ):
            small = small.unflatten(0, (-1, 5))
            flow = synthesis.rigid_flow(
                self._view, near.repeat_interleave(4, 0), turn, motions[:, :3]
            )
            redrawn = synthesis.warp(small[:, _SOURCES].flatten(0, 1), flow)
            pairs.append((small[:, 2].repeat_interleave(4, 0), redrawn))
        return pairs


class SfMLearner(_System):
    OUTPUTS = ('nearness', 'explainability')

    def __init__(self, view: Camera, width: float) -> None:
        super().__init__(view, width, batch_norm=False)
        self.masks = MotionNet.mask_decoder()

    def forward(self, snippets: Tensor) -> tuple[Tensor, Tensor]:
        images = normalise(snippets)
        return self._nearness(images[:, 2])[0], self.masks(self.motion.encode(images))[0].sigmoid()

    def loss(self, snippets: Tensor) -> Tensor:
        images = normalise(snippets)
        features = self.motion.encode(images)
        nearness = self._nearness(images[:, 2])
        masks = self.masks(features)
        motions = self.motion.motions(features)
        total = images.new_zeros(())
        with _exact(images):
            for scale, (centre, redrawn) in enumerate(self._redraw(images, nearness, motions)):
                logit = masks[scale].flatten(0, 1)[:, None]
                total = total + (logit.sigmoid() * (redrawn - centre).abs()).mean()
                total = total + 0.2 * functional.softplus(-logit).mean()
                total = total + 0.1 / 2**scale * synthesis.curvature(nearness[scale])
        return total


class GeoNet(_System):
    """Its second stage explains what moves by itself, and leaves the poses alone."""

    OUTPUTS = ('nearness', 'flow')

    def __init__(self, view: Camera, width: float) -> None:
        super().__init__(view, width, batch_norm=True)
        self.residual = hourglass(12, 2, width, batch_norm=True)
        self.rigid = True

    def forward(self, snippets: Tensor) -> tuple[Tensor, Tensor]:
        _, nearness, flow = self._flows(normalise(snippets))
        pixels = flow.new_tensor([self._view.width, self._view.height])[:, None, None] / 2
        return nearness[: len(snippets)], flow[: len(snippets)] * pixels

    def _flows(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the centre frames and then the next ones, their nearness, and their whole flow."""
        both = torch.cat([images[:, 2], images[:, 3]])
        with torch.no_grad():
            ahead = self.motion.motions(self.motion.encode(images))[:, 2]
            nearness = self._nearness(both)[0]
            with _exact(images):
                there = synthesis.rotation(ahead[:, 3:]), ahead[:, :3]
                turn, shift = map(torch.cat, zip(there, synthesis.invert(*there), strict=True))
                rigid = synthesis.rigid_flow(self._view, nearness, turn, shift)
                full = functional.interpolate(rigid, scale_factor=2.0)
                other = both.roll(len(images), 0)
                redrawn = synthesis.warp(other, full)
                miss = (redrawn - both).abs().mean(1, keepdim=True)
        residual = self.residual(torch.cat([both, other, 20 * full, redrawn, miss], 1))[0]
        return functional.avg_pool2d(both, 2), nearness, rigid + 0.002 * residual

    def loss(self, snippets: Tensor) -> Tensor:
        images = normalise(snippets)
        if not self.rigid:
            return self._flow_loss(images)
        nearness = self._nearness(images[:, 2])
        total = images.new_zeros(())
        motions = self.motion.motions(self.motion.encode(images))
        with _exact(images):
            for scale, (centre, redrawn) in enumerate(self._redraw(images, nearness, motions)):
                total = total + synthesis.dissimilarity(centre, redrawn).mean()
                total = total + 0.05 / 2**scale * synthesis.roughness(nearness[scale], centre[::4])
        return total

    def _flow_loss(self, images: Tensor) -> Tensor:
        self.motion.eval()
        self.depth.eval()
        both, _, flow = self._flows(images)
        with _exact(images):
            redrawn = synthesis.warp(both.roll(len(images), 0), flow)
            round_trip = (
                (flow + synthesis.warp(flow.roll(len(images), 0), flow)).abs().sum(1, keepdim=True)
            )
            # Where the way back leads elsewhere, the pixel is hidden in the other frame.
            shown = round_trip < (0.05 * flow.abs().sum(1, keepdim=True)).clamp(
                min=6 / self._view.width
            )
            unexplained = synthesis.dissimilarity(both, redrawn) + 0.2 * round_trip
            return (shown * unexplained).mean() + 0.2 * synthesis.roughness(flow, both)

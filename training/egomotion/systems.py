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
_MIN_INVERSE_DEPTH = 0.01
# The weights of the losses, beside that of the redrawn image.
_EXPLAINABILITY_WEIGHT = 0.2
_CURVATURE_WEIGHT = 0.1
_DEPTH_SMOOTHNESS_WEIGHT = 0.05
_FLOW_SMOOTHNESS_WEIGHT = 0.2
_CONSISTENCY_WEIGHT = 0.2
# Flow that fails to lead back by both of these marks a pixel as hidden in the other frame.
_HIDDEN_FLOW_SHARE = 0.05
_HIDDEN_PX = 3
# These bring the residual flow network's input and output to about one.
_FLOW_INPUT_GAIN = 20
_RESIDUAL_FLOW_UNIT = 0.002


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

    def _inverse_depths(self, image: Tensor) -> list[Tensor]:
        """Return inverse depths with a mean of one, which stops them from shrinking to nothing."""
        maps = [output.sigmoid() + _MIN_INVERSE_DEPTH for output in self.depth(image)]
        return [each / each.mean((2, 3), keepdim=True) for each in maps]

    def _redraw(
        self, images: Tensor, inverse_depth: list[Tensor], motions: Tensor
    ) -> list[tuple[Tensor, Tensor]]:
        """Return, at each scale, the centre frame four times and its redrawing from each source."""
        motions = motions.flatten(0, 1)
        pairs = []
        turn = synthesis.rotation(motions[:, 3:])
        shift = motions[:, :3]
        levels = synthesis.pyramid(images.flatten(0, 1), SCALES)
        for level, scaled in zip(levels, inverse_depth, strict=True):
            small = level.unflatten(0, (-1, 5))
            flow = synthesis.rigid_flow(self._view, scaled.repeat_interleave(4, 0), turn, shift)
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
        inverse_depth = self._inverse_depths(images[:, 2])[0]
        explainability = self.masks(self.motion.encode(images))[0].sigmoid()
        return inverse_depth, explainability

    def loss(self, snippets: Tensor) -> Tensor:
        images = normalise(snippets)
        features = self.motion.encode(images)
        inverse_depth = self._inverse_depths(images[:, 2])
        masks = self.masks(features)
        motions = self.motion.motions(features)
        total = images.new_zeros(())
        with _exact(images):
            for scale, (centre, redrawn) in enumerate(self._redraw(images, inverse_depth, motions)):
                logit = masks[scale].flatten(0, 1)[:, None]
                total = total + (logit.sigmoid() * (redrawn - centre).abs()).mean()
                total = total + _EXPLAINABILITY_WEIGHT * functional.softplus(-logit).mean()
                curvature = synthesis.curvature(inverse_depth[scale])
                total = total + _CURVATURE_WEIGHT / 2**scale * curvature
        return total


class GeoNet(_System):
    """Its second stage explains what moves by itself, and leaves the poses alone."""

    OUTPUTS = ('nearness', 'flow')

    def __init__(self, view: Camera, width: float) -> None:
        super().__init__(view, width, batch_norm=True)
        self.residual = hourglass(12, 2, width, batch_norm=True)
        self.rigid = True

    def forward(self, snippets: Tensor) -> tuple[Tensor, Tensor]:
        _, inverse_depth, flow = self._flows(normalise(snippets))
        pixels = flow.new_tensor([self._view.width, self._view.height])[:, None, None] / 2
        return inverse_depth[: len(snippets)], flow[: len(snippets)] * pixels

    def _flows(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the centre frames and then the next ones, their inverse depths and their flow."""
        both = torch.cat([images[:, 2], images[:, 3]])
        with torch.no_grad():
            ahead = self.motion.motions(self.motion.encode(images))[:, 2]
            inverse_depth = self._inverse_depths(both)[0]
            with _exact(images):
                there = synthesis.rotation(ahead[:, 3:]), ahead[:, :3]
                turn, shift = map(torch.cat, zip(there, synthesis.invert(*there), strict=True))
                rigid = synthesis.rigid_flow(self._view, inverse_depth, turn, shift)
                full = functional.interpolate(rigid, scale_factor=2.0)
                other = both.roll(len(images), 0)
                redrawn = synthesis.warp(other, full)
                error = (redrawn - both).abs().mean(1, keepdim=True)
        inputs = torch.cat([both, other, _FLOW_INPUT_GAIN * full, redrawn, error], 1)
        flow = rigid + _RESIDUAL_FLOW_UNIT * self.residual(inputs)[0]
        return functional.avg_pool2d(both, 2), inverse_depth, flow

    def loss(self, snippets: Tensor) -> Tensor:
        images = normalise(snippets)
        if not self.rigid:
            return self._flow_loss(images)
        inverse_depth = self._inverse_depths(images[:, 2])
        total = images.new_zeros(())
        motions = self.motion.motions(self.motion.encode(images))
        with _exact(images):
            for scale, (centre, redrawn) in enumerate(self._redraw(images, inverse_depth, motions)):
                total = total + synthesis.dissimilarity(centre, redrawn).mean()
                roughness = synthesis.roughness(inverse_depth[scale], centre[::4])
                total = total + _DEPTH_SMOOTHNESS_WEIGHT / 2**scale * roughness
        return total

    def _flow_loss(self, images: Tensor) -> Tensor:
        self.motion.eval()
        self.depth.eval()
        both, _, flow = self._flows(images)
        with _exact(images):
            redrawn = synthesis.warp(both.roll(len(images), 0), flow)
            flow_back = synthesis.warp(flow.roll(len(images), 0), flow)
            round_trip = (flow + flow_back).abs().sum(1, keepdim=True)
            tolerance = _HIDDEN_FLOW_SHARE * flow.abs().sum(1, keepdim=True)
            shown = round_trip < tolerance.clamp(min=2 * _HIDDEN_PX / self._view.width)
            unexplained = synthesis.dissimilarity(both, redrawn) + _CONSISTENCY_WEIGHT * round_trip
            roughness = synthesis.roughness(flow, both)
            return (shown * unexplained).mean() + _FLOW_SMOOTHNESS_WEIGHT * roughness

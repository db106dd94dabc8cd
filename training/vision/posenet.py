"""PoseNet (Kendall et al., 2015): networks that regress the pose directly."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torchvision.models import GoogLeNet

from ros2_posenet.model.architectures import Architecture
from ros2_posenet_training.settings import TrainSettings
from ros2_posenet_training.vision.backbones import Normalise, load_weights, take_bgr, timm_backbone

AUXILIARY_WEIGHT = 0.3
_DRAWS = 40
_HIDDEN = 2048


@dataclass(frozen=True)
class Variant:
    beta: float  # The default weight of rotation in the loss.
    dropout: float
    augmented: bool


VARIANTS: dict[Architecture, Variant] = {
    'googlenet': Variant(beta=75.0, dropout=0.5, augmented=False),
    'resnet': Variant(beta=2.0, dropout=0.1, augmented=True),
}


def pose_loss(output: Tensor, target: Tensor, beta: float) -> Tensor:
    """The thesis's equation 4.2, on rows of xyz and xyzw."""
    error = output.float() - target
    return (error[:, :3].norm(dim=1) + beta * error[:, 3:].norm(dim=1)).mean()


class _Regressor(nn.Linear):
    """The last layer. It starts at the mean pose, and stays in fp32: bf16 steps by millimetres."""

    def __init__(self, inputs: int, mean_pose: Tensor) -> None:
        super().__init__(inputs, 7)
        nn.init.normal_(self.weight, std=1e-3)
        with torch.no_grad():
            self.bias.copy_(mean_pose)

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return super().forward(features.float())


class PoseNet(nn.Module):
    """GoogLeNet with a 2048-wide layer and two auxiliary regressors, or ResNet-18 without those."""

    mean_quaternion: Tensor
    masks: Tensor

    def __init__(self, mean_pose: Tensor, settings: TrainSettings, beta: float) -> None:
        super().__init__()
        self._beta = beta
        self.register_buffer('mean_quaternion', mean_pose[3:].clone())
        self.normalise = Normalise()
        if settings.arch == 'googlenet':
            self.body = GoogLeNet(init_weights=True, dropout=0.0)
            width = 1024
            if settings.weights:
                load_weights(self.body, settings.weights, ('fc.', 'aux'))
            self.body.aux1.fc2 = _Regressor(1024, mean_pose)
            self.body.aux2.fc2 = _Regressor(1024, mean_pose)
            take_bgr(self.body.conv1.conv)
        else:
            self.body = timm_backbone('resnet18.a1_in1k', settings)
            width = 512
            take_bgr(self.body.conv1)
        self.body.fc = nn.Sequential(nn.Linear(width, _HIDDEN), nn.ReLU())
        self.dropout = nn.Dropout(VARIANTS[settings.arch].dropout)
        self.regressor = _Regressor(_HIDDEN, mean_pose)
        # Drawn once, so that an image always gives the same answer.
        masks = torch.cat([torch.ones(1, _HIDDEN), self.dropout(torch.ones(_DRAWS, _HIDDEN))])
        self.register_buffer('masks', masks)

    def forward(self, bgr: Tensor) -> Tensor:
        """Return (N, 1 + draws, 7): the pose, then poses under dropout, as in Bayesian PoseNet."""
        return self.regressor(self.body(self.normalise(bgr))[:, None] * self.masks)

    def loss(self, bgr: Tensor, target: Tensor) -> Tensor:
        """The thesis's equation 4.3."""
        # q and -q are one rotation; the network is taught the one nearer the mean.
        sign = torch.where(target[:, 3:] @ self.mean_quaternion < 0, -1.0, 1.0)
        target = torch.cat([target[:, :3], target[:, 3:] * sign[:, None]], 1)
        outputs = self.body(self.normalise(bgr))
        features, *auxiliary = (outputs,) if isinstance(outputs, Tensor) else outputs
        final = self.regressor(self.dropout(features))
        return pose_loss(final, target, self._beta) + AUXILIARY_WEIGHT * sum(
            pose_loss(output, target, self._beta) for output in auxiliary
        )

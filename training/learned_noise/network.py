"""The LSTM that advises the filter, and the likelihood that it is trained by."""

import copy

import torch
from torch import Tensor, nn

from ros2_posenet.fusion import learned_noise as lstm

_FAINT = 1.5  # In the log of a fix's noise.


class FusionNet(nn.Module):
    """Its last layer starts at zero, where the advice changes nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(lstm.FEATURES, lstm.MEMORY), nn.SiLU())
        self.cell = nn.LSTMCell(lstm.MEMORY, lstm.MEMORY)
        self.head = nn.Linear(2 * lstm.MEMORY, lstm.OUTPUTS)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, features: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, ...]:
        """One step. Faint advice on a fix is dropped: it is noise, and would spoil sound fixes."""
        advice, hidden, cell = self._step(features, hidden, cell)
        on_fix, on_velocity = advice.tensor_split([lstm.FIX_LOG_SCALE.stop], 1)
        clear = on_fix[:, lstm.FIX_LOG_SCALE].mean(1, keepdim=True) > _FAINT
        return torch.cat([on_fix * clear, on_velocity], 1), hidden, cell

    def _step(self, features: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, ...]:
        encoded = self.encode(features)
        hidden, cell = self.cell(encoded, (hidden, cell))
        return 8 * torch.tanh(self.head(torch.cat([hidden, encoded], 1)) / 8), hidden, cell

    def muted(self, part: slice) -> FusionNet:
        """Return a copy that gives no advice in a part of its output."""
        other = copy.deepcopy(self)
        with torch.no_grad():
            other.head.weight[part] = other.head.bias[part] = 0
        return other

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        """Take (batch, time, ...) sequences. A target that is not known is NaN.

        Targets are the fix's error, its assumed noise and the truth's own, six each in the
        fix's sigmas, then the change of velocity since the last fix.
        """
        memory = [features.new_zeros(len(features), lstm.MEMORY)] * 2
        steps = []
        for row in features.unbind(1):
            advice, *memory = self._step(row, *memory)
            steps.append(advice)
        advice = torch.stack(steps, 1)
        fixed = targets[..., 0].isfinite()
        blind = targets[..., -1].isfinite()

        error, assumed, truth_noise = targets[fixed][:, :18].chunk(3, 1)
        bias = advice[fixed][:, lstm.FIX_BIAS]
        log_scale = advice[fixed][:, lstm.FIX_LOG_SCALE]
        variance = (assumed * log_scale.exp()) ** 2 + truth_noise**2
        # The truth is too uncertain to tell small errors apart, so stay near zero there.
        prior = 0.05 * bias**2 + 0.02 * log_scale**2 + log_scale.clamp(max=0) ** 2
        total = (_student(error - bias, variance) + prior).sum()

        change = lstm.VELOCITY_UNIT * advice[blind][:, lstm.VELOCITY_CHANGE]
        sigma = lstm.VELOCITY_SIGMA * advice[blind][:, lstm.VELOCITY_LOG_SCALE].exp()
        total = total + _student(targets[blind][:, 18:] - change, sigma**2).sum()
        return total / (fixed.sum() + blind.sum()).clamp(min=1)


def _student(miss: Tensor, variance: Tensor) -> Tensor:
    return 5.5 * torch.log1p(miss**2 / (10 * variance)) + variance.log() / 2

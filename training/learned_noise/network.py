"""The LSTM of the learned noise model, and the likelihood that it is trained by."""

import copy

import torch
from torch import Tensor, nn

from ros2_posenet.fusion import learned_noise as lstm

# The columns of a target. The first three are in the fix's own sigmas.
FIX_ERROR = slice(0, 6)
ASSUMED_NOISE = slice(6, 12)  # By the tuned filter.
TRUTH_NOISE = slice(12, 18)
VELOCITY_CHANGE = slice(18, 21)  # Since the last fix, in m/s.
TARGETS = 21

_FAINT = 1.5  # In the log of a fix's noise.
_MAX_OUTPUT = 8
_BIAS_PENALTY = 0.05
_LOG_SCALE_PENALTY = 0.02
_STUDENT_DOF = 10


class NoiseNet(nn.Module):
    """Its last layer starts at zero, where the output changes nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(lstm.FEATURES, lstm.MEMORY), nn.SiLU())
        self.cell = nn.LSTMCell(lstm.MEMORY, lstm.MEMORY)
        self.head = nn.Linear(2 * lstm.MEMORY, lstm.OUTPUTS)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, features: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, ...]:
        """One step. A faint correction of a fix is dropped: it would only spoil sound fixes."""
        output, hidden, cell = self._step(features, hidden, cell)
        on_fix, on_velocity = output.tensor_split([lstm.FIX_LOG_SCALE.stop], 1)
        clear = on_fix[:, lstm.FIX_LOG_SCALE].mean(1, keepdim=True) > _FAINT
        return torch.cat([on_fix * clear, on_velocity], 1), hidden, cell

    def _step(self, features: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, ...]:
        encoded = self.encode(features)
        hidden, cell = self.cell(encoded, (hidden, cell))
        unbounded = self.head(torch.cat([hidden, encoded], 1))
        return _MAX_OUTPUT * torch.tanh(unbounded / _MAX_OUTPUT), hidden, cell

    def muted(self, part: slice) -> NoiseNet:
        """Return a copy whose output is zero in a part."""
        other = copy.deepcopy(self)
        with torch.no_grad():
            other.head.weight[part] = 0
            other.head.bias[part] = 0
        return other

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        """Take (batch, time, ...) sequences. A target that is not known is NaN."""
        memory = [features.new_zeros(len(features), lstm.MEMORY)] * 2
        steps = []
        for row in features.unbind(1):
            output, *memory = self._step(row, *memory)
            steps.append(output)
        output = torch.stack(steps, 1)
        fixed = targets[..., 0].isfinite()
        blind = targets[..., -1].isfinite()

        error = targets[fixed][:, FIX_ERROR]
        assumed = targets[fixed][:, ASSUMED_NOISE]
        truth_noise = targets[fixed][:, TRUTH_NOISE]
        bias = output[fixed][:, lstm.FIX_BIAS]
        log_scale = output[fixed][:, lstm.FIX_LOG_SCALE]
        variance = (assumed * log_scale.exp()) ** 2 + truth_noise**2
        # The truth is too uncertain to tell small errors apart, so stay near zero there.
        prior = _BIAS_PENALTY * bias**2 + _LOG_SCALE_PENALTY * log_scale**2
        prior = prior + log_scale.clamp(max=0) ** 2
        total = (_student(error - bias, variance) + prior).sum()

        change = lstm.VELOCITY_UNIT * output[blind][:, lstm.VELOCITY_CHANGE]
        sigma = lstm.VELOCITY_SIGMA * output[blind][:, lstm.VELOCITY_LOG_SCALE].exp()
        total = total + _student(targets[blind][:, VELOCITY_CHANGE] - change, sigma**2).sum()
        return total / (fixed.sum() + blind.sum()).clamp(min=1)


def _student(residual: Tensor, variance: Tensor) -> Tensor:
    """Return the negative log likelihood under Student's t."""
    misfit = torch.log1p(residual**2 / (_STUDENT_DOF * variance))
    return (_STUDENT_DOF + 1) / 2 * misfit + variance.log() / 2

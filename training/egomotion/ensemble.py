"""The LSTM that combines both networks' steps, with its loss and its grid search.

It is the "fusion network" of Teixeira et al. (2020), which is "the paper" below.
"""

import copy
import itertools
import logging
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ros2_posenet.egomotion.model import WINDOW
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.progress import progress

log = logging.getLogger('ros2_posenet')
INPUTS = 12  # A step from each network.
OUTPUTS = 6
_LAGS = (4, 2, 1)
_BATCH = 32
_UNITS = (16, 48)
_LEARNING_RATES = (2e-3, 8e-3)
_WEIGHT_DECAY = 0.1
_LAST_RATE_SHARE = 0.01  # The rate falls to this over the second half of the batches.
_CHECK_BATCHES = 50
_WINDOW_STRIDE = 4


class Ensemble(nn.Module):
    """Stacked LSTMs with ever shorter lags, then an MLP. Trajectories are given as steps."""

    statistics: Tensor
    unit: Tensor

    def __init__(self, units: int, inputs: Tensor, targets: Tensor) -> None:
        super().__init__()
        flat = inputs.flatten(0, 1)
        self.register_buffer('statistics', torch.stack([flat.mean(0), flat.std(0) + 1e-9]))
        self.register_buffer('unit', targets.flatten(0, 1).std(0))
        widths = (INPUTS, units, units)
        self.lstms = nn.ModuleList(nn.LSTM(width, units, batch_first=True) for width in widths)
        self.mlp = nn.Sequential(
            nn.Linear(units + INPUTS, units), nn.SiLU(), nn.Linear(units, OUTPUTS)
        )
        self.direct = nn.Linear(INPUTS, OUTPUTS)

    def forward(self, steps: Tensor) -> Tensor:
        steps = (steps - self.statistics[0]) / self.statistics[1]
        hidden = steps
        for lstm, lag in zip(self.lstms, _LAGS, strict=True):
            strands = hidden.unflatten(1, (-1, lag)).transpose(1, 2).flatten(0, 1)
            hidden = lstm(strands)[0].unflatten(0, (-1, lag)).transpose(1, 2).flatten(1, 2)
        return (self.direct(steps) + self.mlp(torch.cat([hidden, steps], 2))) * self.unit


def _quaternion_product(a: Tensor, b: Tensor) -> Tensor:
    u, s = a.split([3, 1], -1)
    v, t = b.split([3, 1], -1)
    return torch.cat([s * v + t * u + torch.linalg.cross(u, v), s * t - (u * v).sum(-1, True)], -1)


def integrate(steps: Tensor) -> Tensor:
    """Return the (N, T, 7) xyz and xyzw that (N, T, 6) steps lead to."""
    half = (steps[..., 3:].square().sum(-1, True) + 1e-12).sqrt() / 2
    q = torch.cat([steps[..., 3:] * half.sin() / (2 * half), half.cos()], -1)
    span = 1
    while span < q.shape[1]:
        q = torch.cat([q[:, :span], _quaternion_product(q[:, :-span], q[:, span:])], 1)
        span = 2 * span
    axis, w = q[:, :-1].split([3, 1], -1)
    shift = steps[:, 1:, :3]
    turned = shift + 2 * torch.linalg.cross(axis, torch.linalg.cross(axis, shift) + w * shift)
    return torch.cat([torch.cat([steps[:, :1, :3], turned], 1).cumsum(1), q], -1)


def trajectory_loss(estimate: Tensor, truth: Tensor) -> Tensor:
    """The paper's equation 1, in which q and -q are one rotation."""
    squares = (estimate[..., :3] - truth[..., :3]).square().sum((1, 2))
    near, far = ((estimate[..., 3:] + sign * truth[..., 3:]).norm(dim=-1) for sign in (-1, 1))
    return (squares + torch.minimum(near, far).sum(1)).sqrt().mean()


def windows(rows: Array) -> Array:
    """Return overlapping windows of steps in which nothing is missing."""
    starts = np.arange(0, len(rows) - WINDOW + 1, _WINDOW_STRIDE)
    cut = rows[starts[:, None] + np.arange(WINDOW)]
    return cut[np.isfinite(cut).all((1, 2))].astype(np.float32)


@dataclass(frozen=True)
class _Candidate:
    loss: float
    units: int
    rate: float
    network: Ensemble


def search(examples: Array, batches: int) -> Ensemble:
    """Train on windows of inputs and targets; the last fifth chooses among the settings."""
    inputs, targets = torch.from_numpy(examples).split([INPUTS, OUTPUTS], 2)
    paths = integrate(targets)
    cut = max(len(examples) * 4 // 5, 1)
    choosing = slice(cut - 1, None)
    usable = max(cut - WINDOW // _WINDOW_STRIDE, 1)  # Those that overlap these are left out.
    candidates = []
    for units, rate in progress(list(itertools.product(_UNITS, _LEARNING_RATES)), 'Searching'):
        network = Ensemble(units, inputs[:usable], targets[:usable])
        optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=_WEIGHT_DECAY)
        for batch in range(1, batches + 1):
            share = min(2 + _LAST_RATE_SHARE - 2 * batch / batches, 1)
            optimiser.param_groups[0]['lr'] = rate * share
            rows = torch.randint(usable, (_BATCH,))
            optimiser.zero_grad()
            trajectory_loss(integrate(network(inputs[rows])), paths[rows]).backward()
            optimiser.step()
            if batch % _CHECK_BATCHES == 0 or batch == batches:
                with torch.no_grad():
                    loss = trajectory_loss(integrate(network(inputs[choosing])), paths[choosing])
                candidates.append(_Candidate(loss.item(), units, rate, copy.deepcopy(network)))
    best = min(candidates, key=lambda candidate: candidate.loss)
    log.info(
        f'Ensemble: {best.units} units at a rate of {best.rate:g} do best, '
        f'with a loss of {best.loss:.3f}.'
    )
    return best.network

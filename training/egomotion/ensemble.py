"""The paper's fusion network, its loss and its grid search."""

import copy
import itertools
import logging

import numpy as np
import torch
from torch import Tensor, nn

from ros2_posenet.egomotion.model import WINDOW
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.progress import progress

log = logging.getLogger('ros2_posenet')
_LAGS = (4, 2, 1)
_BATCH = 32
_GRID = list(itertools.product((16, 48), (2e-3, 8e-3)))  # Units, and learning rate.


class TrajectoryFusion(nn.Module):
    """Stacked LSTMs with ever shorter lags, then an MLP. Trajectories are given as steps."""

    statistics: Tensor
    unit: Tensor

    def __init__(self, units: int, inputs: Tensor, targets: Tensor) -> None:
        super().__init__()
        flat = inputs.flatten(0, 1)
        self.register_buffer('statistics', torch.stack([flat.mean(0), flat.std(0) + 1e-9]))
        self.register_buffer('unit', targets.flatten(0, 1).std(0))
        self.lstms = nn.ModuleList(nn.LSTM(n, units, batch_first=True) for n in (12, units, units))
        self.mlp = nn.Sequential(nn.Linear(units + 12, units), nn.SiLU(), nn.Linear(units, 6))
        self.direct = nn.Linear(12, 6)

    def forward(self, steps: Tensor) -> Tensor:
        hidden = steps = (steps - self.statistics[0]) / self.statistics[1]
        for lstm, lag in zip(self.lstms, _LAGS, strict=True):
            strands = hidden.unflatten(1, (-1, lag)).transpose(1, 2).flatten(0, 1)
            hidden = lstm(strands)[0].unflatten(0, (-1, lag)).transpose(1, 2).flatten(1, 2)
        return (self.direct(steps) + self.mlp(torch.cat([hidden, steps], 2))) * self.unit


def _product(a: Tensor, b: Tensor) -> Tensor:
    (u, s) = a.split([3, 1], -1)
    (v, t) = b.split([3, 1], -1)
    return torch.cat([s * v + t * u + torch.linalg.cross(u, v), s * t - (u * v).sum(-1, True)], -1)


def integrate(steps: Tensor) -> Tensor:
    """Return the (N, T, 7) xyz and xyzw that (N, T, 6) steps lead to."""
    half = (steps[..., 3:].square().sum(-1, True) + 1e-12).sqrt() / 2
    q = torch.cat([steps[..., 3:] * half.sin() / (2 * half), half.cos()], -1)
    span = 1
    while span < q.shape[1]:
        q = torch.cat([q[:, :span], _product(q[:, :-span], q[:, span:])], 1)
        span = 2 * span
    (axis, w) = q[:, :-1].split([3, 1], -1)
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
    starts = np.arange(0, len(rows) - WINDOW + 1, 4)
    cut = rows[starts[:, None] + np.arange(WINDOW)]
    return cut[np.isfinite(cut).all((1, 2))].astype(np.float32)


def search(examples: Array, batches: int) -> TrajectoryFusion:
    """Train on windows of 12 inputs and 6 targets; the last fifth chooses among the settings."""
    inputs, targets = torch.from_numpy(examples).split([12, 6], 2)
    paths = integrate(targets)
    cut = max(len(examples) * 4 // 5, 1)
    apart = max(cut - WINDOW // 4, 1)  # Windows that overlap those that choose are left out.
    trials = []
    for units, rate in progress(_GRID, 'Searching'):
        network = TrajectoryFusion(units, inputs[:apart], targets[:apart])
        optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.1)
        for batch in range(1, batches + 1):
            optimiser.param_groups[0]['lr'] = rate * min(2.01 - 2 * batch / batches, 1)
            rows = torch.randint(apart, (_BATCH,))
            optimiser.zero_grad()
            trajectory_loss(integrate(network(inputs[rows])), paths[rows]).backward()
            optimiser.step()
            if batch % 50 == 0 or batch == batches:
                with torch.no_grad():
                    loss = trajectory_loss(integrate(network(inputs[cut - 1 :])), paths[cut - 1 :])
                trials.append((loss.item(), units, rate, copy.deepcopy(network)))
    least, units, rate, best = min(trials, key=lambda trial: trial[0])
    log.info(f'Fusion: {units} units at a rate of {rate:g} do best, with a loss of {least:.3f}.')
    return best

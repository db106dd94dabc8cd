"""The real training loop around a tiny network. As a script, it is one of two machines."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import torch

from ros2_posenet.util.output import Output
from ros2_posenet_training.runner.loop import Recipe, fit
from ros2_posenet_training.runner.run import start_run
from ros2_posenet_training.settings import RunSettings


class Line(torch.nn.Sequential):
    def loss(self, x, y):
        return (self(x) - y).square().mean()


class Points(torch.utils.data.Dataset):
    def __init__(self, signal_at):
        self.signal_at, self.process = signal_at, os.getpid()

    def __getitem__(self, n):
        if n == self.signal_at[0]:
            os.kill(self.process, self.signal_at[1])
        x = np.random.default_rng(n).normal(size=4).astype(np.float32)
        return x[:3], x[:1] - 2 * x[1:2] + 3 * x[3:]


def train_toy(output, batch=4, dropout=0.0, signal_at=(-1, signal.SIGINT), **options):
    settings = RunSettings(steps=30, device='cpu', **options)
    with start_run(Output(writer='toy', folder=output), [], settings) as run:
        torch.manual_seed(settings.seed)
        network = Line(torch.nn.Dropout(dropout), torch.nn.Linear(3, 1))
        fit(run, 'toy', network, Points(signal_at), settings, Recipe(batch, batch, 0.1, 0, True))
    return network[1].weight[0].tolist()


if __name__ == '__main__':
    print(*train_toy(Path(sys.argv[1]), nodes=2))

"""Runs the optimiser for a given time or number of steps."""

from __future__ import annotations

import logging
import math
import time
import warnings
from dataclasses import dataclass
from typing import Any

import lightning
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from ros2_posenet.core.errors import ConfigError, ModelError
from ros2_posenet.core.threads import core_count
from ros2_posenet_training.settings import RunSettings

log = logging.getLogger('ros2_posenet')
_WARM_UP = 0.06


@dataclass(frozen=True)
class Recipe:
    batch: int
    learning_rate: float
    weight_decay: float
    one_cycle: bool


class _Run(lightning.LightningModule):
    def __init__(self, network: Any, settings: RunSettings, recipe: Recipe, bar: tqdm[Any]) -> None:
        super().__init__()
        self.network, self._settings, self._bar = network, settings, bar
        self._recipe = recipe
        self.mean_loss = self.waited_s = 0.0

    def configure_optimizers(self) -> torch.optim.Optimizer:
        rate, decay = self._recipe.learning_rate, self._recipe.weight_decay
        return torch.optim.AdamW(self.parameters(), rate, weight_decay=decay, fused=True)

    def on_train_start(self) -> None:
        self._started = self._idle_since = time.monotonic()

    def on_train_batch_start(self, *_: Any) -> None:
        self.waited_s += time.monotonic() - self._idle_since

    def on_train_batch_end(self, *_: Any) -> None:
        self._idle_since = time.monotonic()

    def _done(self) -> float:
        if self._settings.steps:
            return (self.global_step + 1) / self._settings.steps
        return (time.monotonic() - self._started) / (60 * self._settings.minutes)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        done = min(self._done(), 1.0)
        if self._recipe.one_cycle:
            rate = self._recipe.learning_rate * max(min(done / _WARM_UP, 1, (1 - done) / 0.7), 0.01)
            for group in self.trainer.optimizers[0].param_groups:
                group['lr'] = rate
        loss = self.network.loss(*batch)
        self.mean_loss += (loss.item() - self.mean_loss) / min(self.global_step + 1, 50)
        if not math.isfinite(self.mean_loss):
            raise ModelError('Training diverged. Check the labels in their report, or --weights.')
        self._bar.set_postfix_str(f'loss {self.mean_loss:.3f}', refresh=False)
        self._bar.update(int(100 * done) - self._bar.n)
        self.trainer.should_stop = done >= 1
        return loss


def choose_accelerator(settings: RunSettings) -> str:
    if settings.device == 'cuda' and not torch.cuda.is_available():
        raise ConfigError(
            'torch finds no CUDA device. Install an NVIDIA driver and a CUDA build of torch, '
            'or use --device cpu.'
        )
    return 'cuda' if settings.device != 'cpu' and torch.cuda.is_available() else 'cpu'


def fit(network: Any, samples: Dataset[Any], settings: RunSettings, recipe: Recipe) -> int:
    """Train the network in place, leave it on the CPU, and return how many samples it saw."""
    logging.getLogger('lightning.pytorch').setLevel(logging.ERROR)
    accelerator, batch = choose_accelerator(settings), recipe.batch
    on_gpu = accelerator == 'cuda'
    # Emulated bf16 is slower than fp32.
    bf16 = torch.cuda.is_bf16_supported(False) if on_gpu else torch.cpu._is_avx512_bf16_supported()
    workers = min(core_count() - 1, 16) if on_gpu else core_count() // 6
    loader = DataLoader(
        samples, batch, sampler=range(2**40), num_workers=workers, pin_memory=on_gpu
    )
    with (
        tqdm(desc='Training', total=100, unit='%', leave=False, disable=None) as bar,
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings('ignore', module='lightning')
        trainer = lightning.Trainer(
            accelerator=accelerator,
            devices=1,
            precision='bf16-mixed' if bf16 else '32-true',
            max_epochs=1,
            barebones=True,
        )
        run = _Run(network.to(memory_format=torch.channels_last).train(), settings, recipe, bar)
        started = time.monotonic()
        trainer.fit(run, loader)
    share = run.waited_s / (time.monotonic() - started)
    log.info(f'Loading and augmenting took {share:.0%} of the time.')
    network.cpu().eval()
    return trainer.global_step * batch

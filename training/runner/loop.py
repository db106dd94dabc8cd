"""Runs the optimiser for a given time or number of steps, with checkpoints and curves."""

import logging
import math
import multiprocessing
import signal
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import cv2
import torch
from lightning_fabric import Fabric
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, default_collate
from tqdm import tqdm

from ros2_posenet.util.errors import ModelError
from ros2_posenet.util.threads import core_count
from ros2_posenet_training.runner.run import Run
from ros2_posenet_training.settings import RunSettings

log = logging.getLogger('ros2_posenet')
CHECKPOINT_S = 30.0
_SIGNALS = signal.SIGINT, signal.SIGTERM
# The one-cycle schedule, in shares of the training and of the learning rate.
_WARM_UP = 0.06
_COOL_DOWN = 0.7
_MIN_RATE = 0.01
_MAX_GPU_LOADERS = 14
_CORES_PER_CPU_LOADER = 6
_PLOT_STEPS = 10
_HELD_OUT = 32


@dataclass(frozen=True)
class Recipe:
    batch: int
    gpu_batch: int  # A GPU takes hardly longer over more.
    learning_rate: float
    weight_decay: float
    one_cycle: bool

    def rate(self, done: float) -> float:
        if not self.one_cycle:
            return self.learning_rate
        share = min(done / _WARM_UP, 1, (1 - done) / _COOL_DOWN)
        return max(share, _MIN_RATE) * self.learning_rate


@dataclass
class Progress:
    steps: int = 0
    samples: int = 0
    seconds: float = 0.0
    waited_s: float = 0.0  # For samples.

    def done(self, settings: RunSettings) -> float:
        if settings.steps:
            return self.steps / settings.steps
        return self.seconds / (60 * settings.minutes)


class _Loss(nn.Module):
    """DDP acts on `forward` alone. Fabric's own bf16 would also round the labels."""

    def __init__(self, network: Any, on_gpu: bool) -> None:
        super().__init__()
        self.network = network
        # Emulated bf16 is slower than fp32.
        self._bf16 = (
            torch.cuda.is_bf16_supported(False) if on_gpu else torch.cpu._is_avx512_bf16_supported()
        )

    def forward(self, *batch: Tensor) -> Tensor:
        with torch.autocast(batch[0].device.type, torch.bfloat16, self._bf16):
            return self.network.loss(*batch)


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM, so that the step can end and be saved."""
    caught: list[int] = []
    old = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in _SIGNALS
    }
    try:
        yield caught
    finally:
        for number, handler in old.items():
            signal.signal(number, handler)


def _start_loader(_: int) -> None:
    """Set up a loader process, which comes from a fork server and inherits none of this."""
    cv2.setNumThreads(1)
    # A scheduler signals every process. A loader that died of it would cost the checkpoint.
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _batches(
    fabric: Fabric, samples: Dataset[Any], batch: int, first: int, cores: int
) -> Generator[list[Tensor]]:
    """The processes share one endless stream of samples, from number `first` on."""
    on_gpu = fabric.device.type == 'cuda'
    cv2.setNumThreads(1)  # Its pool would compete with torch's.
    loaders = max(min(cores - 1, _MAX_GPU_LOADERS), 0) if on_gpu else cores // _CORES_PER_CPU_LOADER
    if loaders:
        # Otherwise each imports torch for itself, and the next starts only after that.
        multiprocessing.set_forkserver_preload(['__main__', __name__, type(samples).__module__])
    loader = DataLoader(
        samples,
        batch,
        sampler=range(first + fabric.global_rank, 2**40, fabric.world_size),
        num_workers=loaders,
        pin_memory=on_gpu,
        worker_init_fn=_start_loader,
    )
    yield from map(fabric.to_device, loader)


def fit(
    run: Run,
    name: str,
    network: Any,
    samples: Dataset[Any],
    settings: RunSettings,
    recipe: Recipe,
    held_out: Dataset[Any] | None = None,
) -> Progress:
    """Train the network in place, or go on from its checkpoint, and leave it on the CPU."""
    fabric = run.fabric
    cores = core_count() // settings.devices
    on_gpu = fabric.device.type == 'cuda'
    size = recipe.gpu_batch if on_gpu else recipe.batch
    loss_of = _Loss(network.to(fabric.device, memory_format=torch.channels_last), on_gpu)
    optimiser = torch.optim.AdamW(
        network.parameters(), weight_decay=recipe.weight_decay, fused=True
    )
    progress = Progress()
    if saved := run.first(lambda: run.workspace.load(name)):
        network.load_state_dict(saved['network'])
        optimiser.load_state_dict(saved['optimiser'])
        progress = saved['progress']
        log.info(f'{name}: going on from step {progress.steps}.')
    shared_loss = fabric.setup_module(loss_of.train())
    checks = default_collate([held_out[n] for n in range(_HELD_OUT)]) if held_out else []

    def checkpoint() -> None:
        state = {'network': network.state_dict(), 'optimiser': optimiser.state_dict()}
        run.workspace.save(name, state | {'progress': progress})
        if checks:
            with torch.no_grad():
                loss = loss_of.eval()(*(part.to(fabric.device) for part in checks)).item()
            loss_of.train()
            run.plot(f'{name}/held-out loss', loss, progress.steps)

    hidden = None if fabric.is_global_zero else True
    with (
        tqdm(desc='Training', total=100, unit='%', leave=False, disable=hidden) as bar,
        _deferred_signals() as caught,
        closing(_batches(fabric, samples, size, progress.samples, cores)) as stream,
    ):
        # Before the clock runs: starting up would use the time of the learning rate's warm-up.
        batches = chain([next(stream)], stream)
        saved_s = progress.seconds
        while (done := progress.done(settings)) < 1:
            started = time.monotonic()
            batch = next(batches)
            progress.waited_s += time.monotonic() - started
            # For dropout. A resumed run then draws what an unbroken one would.
            torch.manual_seed(hash((settings.seed, progress.steps, fabric.global_rank)) % 2**32)
            rate = recipe.rate(done)
            optimiser.param_groups[0]['lr'] = rate
            optimiser.zero_grad()
            loss = shared_loss(*batch)
            fabric.backward(loss)
            optimiser.step()
            # Averaged, so that all processes take each decision alike.
            own = [loss.item(), time.monotonic() - started, len(caught)]
            mean_loss, seconds, interrupted = fabric.all_reduce(torch.tensor(own)).tolist()  # type: ignore[union-attr]
            if not math.isfinite(mean_loss):
                raise ModelError(
                    'Training diverged. Check the labels in their report, or --weights.'
                )
            progress.steps += 1
            progress.seconds += seconds
            progress.samples += size * fabric.world_size
            if progress.steps % _PLOT_STEPS == 1:
                run.plot(f'{name}/loss', mean_loss, progress.steps)
                run.plot(f'{name}/learning rate', rate, progress.steps)
                bar.set_postfix_str(f'loss {mean_loss:.3f}', refresh=False)
            bar.update(int(100 * done) - bar.n)
            due = progress.seconds > saved_s + CHECKPOINT_S
            if due or interrupted or progress.done(settings) >= 1:
                run.first(checkpoint)
                saved_s = progress.seconds
            if interrupted:
                raise KeyboardInterrupt
    if caught:
        raise KeyboardInterrupt
    network.cpu().eval()
    log.info(
        f'{name}: {progress.steps} steps, {progress.samples} samples. Loading and augmenting took '
        f'{progress.waited_s / progress.seconds:.0%} of the time.'
    )
    return progress

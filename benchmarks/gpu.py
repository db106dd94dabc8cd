"""The network on an NVIDIA GPU: python -m benchmarks.gpu [--device tensorrt]"""

import time
from collections.abc import Callable

import numpy as np
import onnxruntime
import tyro

from benchmarks.common import Targets, googlenet
from benchmarks.dives import frames_of
from ros2_posenet.cli.common import plain_errors
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.localization.answers import Answers
from ros2_posenet.model.runtime import Device, Network
from ros2_posenet.model.valve_model import DEMO_MODEL, VISION, Model
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.arrays import Array


def _median_ms(run: Callable[[Array], object], shape: tuple[int, ...], pause_s: float) -> float:
    rng = np.random.default_rng(0)
    seconds = []
    for _ in range(60 if pause_s else 500):
        image = rng.integers(0, 256, shape, np.uint8)
        started = time.perf_counter()
        run(image)
        seconds.append(time.perf_counter() - started)
        time.sleep(pause_s)
    return 1e3 * float(np.median(seconds))


def main(device: Device = 'cuda') -> None:
    """Time bytes in to landmarks out, beside GoogLeNet on the same GPU, and compare poses."""
    model = Model.load(DEMO_MODEL)
    targets = Targets()
    ours = Network(model.files[VISION], device)
    theirs_as_ours = Network(googlenet().read_bytes(), device)
    plain = onnxruntime.InferenceSession(googlenet(), providers=[ours.provider])
    shape = ours.zeros()[0].shape
    their_shape = theirs_as_ours.zeros()[0].shape
    targets.at_least(f'{ours.provider}: in fp16, and as a graph if CUDA', ours.fast, 1)
    for name, pause_s in (('back to back', 0), ('at 15 Hz', 1 / 15)):  # An idle GPU slows down.
        ms = _median_ms(ours.run, shape, pause_s)
        targets.at_most(f'{name}: ours, ms', ms, 0.5)
        for how, run in {
            'with default settings': lambda image: plain.run(None, {'bgr': image}),
            'run as ours is': theirs_as_ours.run,
        }.items():
            theirs = _median_ms(run, their_shape, pause_s)
            targets.at_least(f'{name}: GoogLeNet {how}, ms', theirs, 2 * ms)
    jpegs = frames_of(DiveSettings(seconds=10, seed=52, width=640))
    frames = [Frame(jpeg, Layout('jpeg')) for jpeg in jpegs]
    on_gpu = Answers.of([*map(Estimator(model, device=device).see, frames)]).poses
    on_cpu = Answers.of([*map(Estimator(model, device='cpu').see, frames)]).poses
    metres, degrees = np.nanmax(on_gpu.distance(on_cpu), 1)
    disagreements = int((on_gpu.valid != on_cpu.valid).sum())
    targets.at_most('frames that only one of the two finds', disagreements, 0)
    targets.at_most("from the CPU's poses, at most, mm", 1e3 * metres, 0.1)
    targets.at_most("from the CPU's poses, at most, deg", degrees, 0.02)
    targets.finish()


if __name__ == '__main__':
    with plain_errors():
        tyro.cli(main)

"""Running the commands as a user would, and holding figures to their targets."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.cache import cached, product_source
from ros2_posenet.reporting.page import as_text

WORK = Path('out/benchmarks')
_THESIS_BETA = 75


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def timed(*arguments: object) -> Cost:
    """Run a program to its end, and return its wall time and peak memory."""
    started = time.monotonic()
    process = subprocess.Popen([str(argument) for argument in arguments])
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f'{arguments[0]} failed.')
    return Cost(time.monotonic() - started, usage.ru_maxrss / 1024)


def command(name: str, *arguments: object) -> Cost:
    return timed(Path(sys.executable).with_name(name), *arguments)


def label(folder: Path, *options: object) -> Cost:
    """Label folder/bag with folder/rig.yaml into folder/set.h5."""
    files = folder / 'bag', '--rig', folder / 'rig.yaml', '-o', folder / 'set.h5'
    return command('label_bags', *files, '--overwrite', *options)


def evaluate(folder: Path, model: Path) -> dict[str, Any]:
    """Score a model on folder/set.h5 against folder/truth.tum, and return the metrics."""
    output = folder / f'scores_{model.name}'
    files = folder / 'set.h5', '--model', model, '--truth', folder / 'truth.tum', '-o', output
    command('evaluate_pose', *files)
    return json.loads((output / 'metrics.json').read_text())


def googlenet() -> Path:
    """Return the thesis's network as an ONNX file. It is untrained, which is just as fast."""
    files = [*product_source(), Path(__file__)]
    return cached(WORK / 'googlenet.onnx', (), files, _export_googlenet)


def _export_googlenet(path: Path) -> None:
    import torch

    from ros2_posenet_training.runner.export import to_onnx
    from ros2_posenet_training.settings import TrainSettings
    from ros2_posenet_training.vision.posenet import PoseNet

    network = PoseNet(torch.zeros(7), TrainSettings(arch='googlenet'), _THESIS_BETA)
    network.masks = network.masks[:1]  # The thesis draws no dropout samples.
    example = torch.zeros(1, 224, 224, 3, dtype=torch.uint8)
    path.write_bytes(to_onnx(network, [example], ['bgr'], ['pose']))


class Targets:
    def __init__(self) -> None:
        self._rows = [['', 'measured', 'target', '']]

    def note(self, name: str, value: float | None) -> None:
        self._add(name, value, '', True)

    def at_most(self, name: str, value: float | None, limit: float) -> None:
        self._add(name, value, f'<= {limit:.4g}', value is not None and value <= limit)

    def at_least(self, name: str, value: float, limit: float) -> None:
        self._add(name, value, f'>= {limit:.4g}', value >= limit)

    def between(self, name: str, value: float, low: float, high: float) -> None:
        self._add(name, value, f'{low:g} to {high:g}', low <= value <= high)

    def _add(self, name: str, value: float | None, target: str, met: bool) -> None:
        figure = 'none' if value is None else f'{value:.4g}'
        self._rows.append([name, figure, target, '' if met else 'MISSED'])

    def finish(self) -> None:
        """Print the table, and exit with status 1 if a target was missed."""
        print(as_text(self._rows))
        sys.exit(any(row[-1] for row in self._rows))

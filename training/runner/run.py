"""One training: its processes, its stages that outlast an interruption, and its result."""

import logging
import os
import shutil
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

import torch
from lightning_fabric import Fabric

from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.util.errors import DataError, PoseNetError
from ros2_posenet.util.output import Output
from ros2_posenet.util.settings import Settings
from ros2_posenet_training.runner.distributed import start_processes
from ros2_posenet_training.runner.workspace import Workspace, open_workspace
from ros2_posenet_training.settings import CURVES, Hardware

log = logging.getLogger('ros2_posenet')


class Saveable(Protocol):
    def save(self, folder: Path) -> None: ...


def _shared[T](fabric: Fabric, compute: Callable[[], T]) -> T:
    result: T | PoseNetError | OSError | None = None
    if fabric.is_global_zero:
        try:
            result = compute()
        except (PoseNetError, OSError) as error:
            result = error
    result = fabric.broadcast(result)
    if isinstance(result, (PoseNetError, OSError)):
        raise result
    return result  # type: ignore[return-value]


@dataclass(frozen=True)
class Run:
    """Every process runs the same code. Only the first may use the workspace."""

    fabric: Fabric
    workspace: Workspace
    result_folder: Path  # Its files become the output when the run ends.

    def first[T](self, compute: Callable[[], T]) -> T:
        """Compute in the first process, and give all of them the result or the error."""
        return _shared(self.fabric, compute)

    def once[T](self, name: str, compute: Callable[[], T]) -> T:
        """Like `first`, and a resumed training takes the result from the workspace."""

        def kept() -> T:
            if (result := self.workspace.load(name)) is None:
                result = compute()
                self.workspace.save(name, result)
            return result

        return self.first(kept)

    def plot(self, name: str, value: float, step: int) -> None:
        if self.fabric.is_global_zero:
            self.workspace.curves.add_scalar(name, value, step)

    def deliver(self, model: Saveable, curves: str = CURVES) -> None:
        """Write the model and its curves. An old one stays whole until the run ends."""

        def write() -> None:
            self.workspace.curves.flush()
            model.save(self.result_folder)
            shutil.copytree(self.workspace.folder / CURVES, self.result_folder / curves)

        self.first(write)


def _fingerprint(data: LabelledSet) -> int:
    labels = data.camera_from_valve.xyz.tobytes()
    return zlib.crc32(data.stamp_ns.tobytes() + labels, data.frame(0).checksum())


@contextmanager
def start_run(
    output: Output,
    sets: Sequence[LabelledSet],
    settings: Settings,
    kind: str = 'training',
    **more: object,
) -> Iterator[Run]:
    """A run resumes if its sets, its settings and `more` are the same, on whatever hardware."""
    job = {'sets': [*map(_fingerprint, sets)], 'release': version('ros2_posenet'), **more}
    job |= settings.model_dump(mode='json', exclude=set(Hardware.model_fields))
    os.environ.setdefault('CUBLAS_WORKSPACE_CONFIG', ':4096:8')  # Which cuBLAS needs, to repeat.
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    warnings.filterwarnings('ignore', '.*does not have a deterministic implementation')
    hardware = settings if isinstance(settings, Hardware) else Hardware(device='cpu')
    with start_processes(hardware) as fabric, ExitStack() as stack:
        if fabric.all_reduce(torch.tensor(float(fabric.broadcast(job) != job))):
            raise DataError('The machines differ in their sets or options. Give each the same.')
        folder = Path(f'{output.folder.resolve()}.{kind}')
        opening = open_workspace(folder, job, output.overwrite)
        workspace = _shared(fabric, lambda: stack.enter_context(opening))
        # Entered last, so that the workspace stays if the result cannot be put in place.
        result_folder = _shared(fabric, lambda: stack.enter_context(output.write()))
        yield Run(fabric, workspace, result_folder)
    log.info(f'Wrote {output.folder}')

"""The folder in which an unfinished training keeps what it has done, so that it can resume."""

import fcntl
import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch.utils.tensorboard import SummaryWriter

from ros2_posenet.util.errors import ConfigError
from ros2_posenet.util.staging import replacing
from ros2_posenet_training.settings import CURVES

log = logging.getLogger('ros2_posenet')
_JOB = 'job.json'


class Workspace:
    """Holds the map's file, and pickles, which only the run that wrote them reads."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.map_path = folder / 'map.npz'

    def load(self, name: str) -> Any:
        path = self.folder / f'{name}.pt'
        return torch.load(path, 'cpu', weights_only=False) if path.exists() else None

    def save(self, name: str, value: Any) -> None:
        """A kill or a power cut leaves the old value or the new one."""
        with replacing(self.folder / f'{name}.pt') as file:
            torch.save(value, file)

    @cached_property
    def curves(self) -> SummaryWriter:
        return SummaryWriter(str(self.folder / CURVES), flush_secs=10)

    def close(self) -> None:
        if 'curves' in vars(self):
            self.curves.close()

    def progress(self) -> list[Path]:
        """Return the files that a resumed training would use."""
        return [*self.folder.glob('*.pt'), *self.folder.glob(self.map_path.name)]


@contextmanager
def open_workspace(folder: Path, job: dict[str, Any], overwrite: bool) -> Iterator[Workspace]:
    """The folder stays only if the block fails after some progress."""
    if folder.exists() and not (folder / _JOB).exists() and any(folder.iterdir()):
        raise ConfigError(f'{folder} is in the way of this training. Move it.')
    folder.mkdir(parents=True, exist_ok=True)
    workspace = Workspace(folder)
    finished = False
    with (folder / _JOB).open('a+') as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f'Another training is using {folder}. Wait for it to end.') from None
        if not _resumes(workspace, job, overwrite):
            for path in workspace.progress():
                path.unlink()
            shutil.rmtree(folder / CURVES, ignore_errors=True)
            file.truncate(0)
            print(json.dumps(job, indent=1), file=file, flush=True)
            os.fsync(file.fileno())
        try:
            yield workspace
            finished = True
        finally:
            workspace.close()
            if finished or not workspace.progress():
                shutil.rmtree(folder, ignore_errors=True)
            else:
                log.info(f'The work so far is in {folder}. Run the same command to resume.')


def _resumes(workspace: Workspace, job: dict[str, Any], overwrite: bool) -> bool:
    if not workspace.progress():
        return False
    earlier = json.loads((workspace.folder / _JOB).read_text())
    if not (changed := [key for key in job if earlier.get(key) != job[key]]):
        log.info(f'Resuming from {workspace.folder}.')
    elif not overwrite:
        raise ConfigError(
            f'{workspace.folder} holds an unfinished training that differs in its {changed[0]}. '
            f'Run that command again to finish it ({_JOB} there has its options), or add '
            '--overwrite to start anew.'
        )
    return not changed

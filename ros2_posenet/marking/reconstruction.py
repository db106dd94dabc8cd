"""Runs structure from motion in a process of its own.

So it never holds up the page, and Ctrl-C can end it at once.
"""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from ros2_posenet.config.labelling import DEFAULT_LABELLING
from ros2_posenet.data.labelled_set import create_set
from ros2_posenet.data.sources import open_recordings
from ros2_posenet.labelling.sequences import as_sequence, copy_recordings
from ros2_posenet.labelling.sfm.reconstruct import reconstruct
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.marking.marks import Job, Remark
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.sensors.survey import Survey
from ros2_posenet.util.arrays import runs
from ros2_posenet.util.errors import PoseNetError
from ros2_posenet.util.progress import WATCHER

_NICENESS = 5
_CRASHED = "The reconstruction has crashed, or run out of memory. See mark_panel's terminal."


def _working(stage: str = '', share: float | None = None) -> Job:
    text = f'Reconstructing: {(stage or "working").lower()}.\nYou can mark points meanwhile.'
    return Job(Remark(text), True, share)


def finished(scene: Scene) -> Job:
    count = len(scene.located)
    lines = [f'Located {count} of {len(scene.camera_from_map)} frames: green under the slider.']
    text = '\n'.join([*lines, *(f'Note: {note}.' for note in scene.notes)])
    located = runs(scene.camera_from_map.valid)
    return Job(Remark(text, 'quiet' if scene.notes else 'good'), can_restart=True, located=located)


class Reconstruction:
    """`scene` is None until there is one. Close it after use."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.scene: Scene | None = None
        self.job = _working()
        self._paths = paths
        self._running = ExitStack()

    def start(self, rig: Rig) -> None:
        """The clicks of the rig's survey tell the panel from its surroundings."""
        self.close()
        self.scene = None
        self.job = _working()
        folder = self._running.enter_context(tempfile.TemporaryDirectory(prefix='mark_panel-'))
        ours, theirs = Pipe()
        with theirs:
            command = [sys.executable, '-P', '-m', __name__, str(theirs.fileno())]
            # In a group of its own, the terminal's Ctrl-C does not reach it.
            worker = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], process_group=0
            )
        order = self._paths, Rig(camera=rig.camera, survey=rig.survey or Survey()), Path(folder)
        listener = threading.Thread(target=self._listen, args=[ours, order], daemon=True)
        listener.start()
        self._running.callback(listener.join)
        self._running.enter_context(worker)
        self._running.callback(worker.kill)

    def close(self) -> None:
        self._running.close()

    def _listen(self, connection: Connection, order: object) -> None:
        with connection, suppress(EOFError, OSError):
            connection.send(order)
            while True:
                if isinstance(news := connection.recv(), Scene):
                    self.scene = news
                    news = finished(news)
                self.job = news
        if self.job.working:
            self.job = Job(Remark(_CRASHED, 'bad'), can_restart=True)


def _reconstruct(paths: Sequence[Path], rig: Rig, folder: Path) -> Scene:
    with ExitStack() as stack:
        path = folder / 'frames.h5'
        stack.callback(path.unlink, missing_ok=True)
        writer = stack.enter_context(create_set(path))
        recordings = open_recordings(paths, rig, stack)
        copies = copy_recordings(recordings, rig, writer, DEFAULT_LABELLING.clocks)
        return reconstruct(as_sequence(copies, writer, rig.survey))


def _work(connection: Connection) -> None:
    os.nice(_NICENESS)
    tell = lru_cache(1)(lambda stage, share: connection.send(_working(stage, share)))
    WATCHER.set(lambda stage, share: tell(stage, share and round(share, 2)))
    try:
        connection.send(_reconstruct(*connection.recv()))
    except (PoseNetError, OSError) as error:
        with suppress(BrokenPipeError):  # mark_panel was killed.
            connection.send(Job(Remark(str(error), 'bad'), can_restart=True))


if __name__ == '__main__':
    _work(Connection(int(sys.argv[1])))

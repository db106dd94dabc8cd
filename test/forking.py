"""Runs a command in a process of its own, forked from a server that has done the imports.

A new interpreter would spend one second on them, and for a training ten.
"""

import importlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context('forkserver')
_CONTEXT.set_forkserver_preload(
    [
        'matplotlib.backends.backend_agg',
        'matplotlib.figure',
        'onnxscript.optimizer',
        'ros2_posenet.cli.estimate_bag',
        'ros2_posenet.cli.evaluate_pose',
        'ros2_posenet.cli.label_bags',
        'ros2_posenet.sim.dive',
        'ros2_posenet_training.egomotion.train',
        'ros2_posenet_training.vision.train',
        'torch.onnx._internal.exporter._compat',
    ]
)


def _command(name, arguments, prelude, cwd, printed):
    for number in (1, 2):
        os.dup2(os.open(printed / str(number), os.O_WRONLY | os.O_CREAT), number)
    os.chdir(cwd)
    exec(prelude)
    sys.argv = [name, *arguments]
    importlib.import_module(f'ros2_posenet.cli.{name}').main()


def run_forked(name, arguments, timeout, prelude, cwd=None):
    with tempfile.TemporaryDirectory() as folder:
        job = name, [*map(str, arguments)], prelude, cwd or Path.cwd(), Path(folder)
        (process := _CONTEXT.Process(target=_command, args=job)).start()
        process.join(timeout)
        process.kill()
        printed = (Path(folder, number).read_text() for number in '12')
        return subprocess.CompletedProcess(name, process.exitcode, *printed)

"""Resuming, repeating, several processes and fine-tuning. They download nothing."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest

from ros2_posenet.config.model import ModelConfig
from ros2_posenet.localization.refiner import make_refiner
from ros2_posenet.mapping.map_file import CalibratedMap
from ros2_posenet.model.valve_model import DEMO_MODEL, MAP, WEIGHTS, Model
from ros2_posenet.util.errors import ConfigError, ModelError
from test.helpers import command_line, fail, run, succeed
from test.small_map import SMALL, as_prelude

torch = pytest.importorskip('torch')

import safetensors.torch  # noqa: E402
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator  # noqa: E402

from ros2_posenet_training.runner.workspace import open_workspace  # noqa: E402
from ros2_posenet_training.vision import fine_tuning  # noqa: E402
from test.toy_training import train_toy  # noqa: E402

JOB = '--steps', 12, '--from-scratch', '--device', 'cpu'
SMALL_MAP = as_prelude(SMALL)
KILL = """
import os, signal
from ros2_posenet_training.runner import loop, workspace
loop.CHECKPOINT_S = 0
def save_and_die(self, name, value, save=workspace.Workspace.save, os=os, signal=signal):
    save(self, name, value)
    if value['progress'].steps == 5:
        os.kill(os.getpid(), signal.SIGKILL)
workspace.Workspace.save = save_and_die
"""
LOADER_PROCESSES = 'from ros2_posenet_training.runner import loop; loop.core_count = lambda: 12'


@pytest.fixture(scope='module')
def tiny(dive, tmp_path_factory):
    model = tmp_path_factory.mktemp('tiny') / 'model'
    succeed('train_posenet', dive / 'set.h5', '-o', model, *JOB, prelude=SMALL_MAP)
    return model


def test_a_killed_run_keeps_the_old_model_and_resumes_to_the_same_network(dive, tiny, tmp_path):
    model = shutil.copytree(DEMO_MODEL, tmp_path / 'model')
    work = tmp_path / 'model.training'
    job = dive / 'set.h5', '-o', model, '--overwrite', *JOB
    assert run('train_posenet', *job, prelude=SMALL_MAP + KILL).returncode == -signal.SIGKILL
    assert Model.load(model).files == Model.load(DEMO_MODEL).files
    assert CalibratedMap.load(work / 'map.npz').config == SMALL

    printed = succeed('train_posenet', *job, prelude=SMALL_MAP + LOADER_PROCESSES)
    assert 'going on from step 5' in printed
    assert 'Mapped' not in printed
    resumed = Model.load(model)
    unbroken = Model.load(tiny)
    assert resumed.files | {MAP: b''} == unbroken.files | {MAP: b''}
    points = [each.read_map().features.points for each in (resumed, unbroken)]
    assert np.abs(points[0] - points[1]).max() < 1e-6
    assert {path.name for path in model.iterdir()} == {path.name for path in tiny.iterdir()}
    assert list(tmp_path.iterdir()) == [model]
    curves = EventAccumulator(str(model / 'curves')).Reload()
    assert [event.step for event in curves.Scalars('landmarks/loss')][-1] == 11
    assert curves.Scalars('landmarks/held-out loss')[-1].step == 12


def test_two_processes_fine_tune_a_model_on_other_frames(dive, dive_set, truth, tiny, tmp_path):
    (script := tmp_path / 'train.py').write_text(
        command_line('train_posenet', prelude=SMALL_MAP)[2]
    )
    old = Model.load(tiny)
    config = ModelConfig(localization={'max_zoom': 1.1})  # Its mapping section is not SMALL.
    (start := tmp_path / 'old').mkdir()
    Model(old.card.model_copy(update={'config': config}), old.files).save(start)
    options = '--fine-tune', start, '--steps', '2', '--devices', '2', '--device', 'cpu'
    near = '--max-range-m', str(np.median(np.linalg.norm(truth.poses.xyz, axis=1)))
    line = [sys.executable, script, dive / 'set.h5', '-o', tmp_path / 'model', *options, *near]
    result = subprocess.run(line, capture_output=True, text=True, timeout=600)
    assert (result.returncode, result.stderr, result.stdout.count('Wrote')) == (0, '', 1)
    new = Model.load(tmp_path / 'model')
    assert new.card.config == config.model_copy(update={'mapping': SMALL})
    assert new.card.training['samples'] == 2 * 2 * 8
    assert new.card.trained_on[: len(old.card.trained_on)] == old.card.trained_on
    before, after = (safetensors.torch.load(m.files[WEIGHTS])['cells.weight'] for m in (old, new))
    assert 0 < (after - before).abs().max() < 0.01
    assert np.abs(new.read_map().landmarks - old.read_map().landmarks).max() < 0.002

    # It was shown only the near half, and still knows the farthest view.
    far = int(np.linalg.norm(truth.poses.xyz, axis=1).argmax())
    refiner = make_refiner(new.read_map())
    fix = refiner.refine(dive_set.frame(far).decode(), new.card.camera, truth.poses[far])
    assert np.less(fix.camera_from_valve.distance(truth.poses[far]), (0.002, 0.2)).all()


def test_a_tiny_run_from_bag_to_onnx(dive, dive_set, truth, tiny, tmp_path):
    model = shutil.copytree(tiny, tmp_path / 'model')
    assert '--overwrite' in fail('train_posenet', dive / 'set.h5', '-o', model)
    few = 'from ros2_posenet_training.learned_noise import examples; examples._FRAMES = 200'
    printed = succeed('train_fusion', dive / 'set.h5', '--model', model, '--steps', 1, prelude=few)
    assert 'filter with LSTM' in printed
    assert {path.name for path in model.iterdir()} == {
        'model.json',
        'vision.onnx',
        'fusion.onnx',
        'map.npz',
        'weights.safetensors',
        'curves',
        'fusion_curves',
    }
    assert not any(b'site-packages' in path.read_bytes() for path in model.glob('*.*'))

    # Twelve steps teach the network nothing. That is a result, and no error.
    succeed('evaluate_pose', dive / 'set.h5', '--model', model, '-o', tmp_path / 'scores')
    metrics = json.loads((tmp_path / 'scores' / 'metrics.json').read_text())
    loaded = Model.load(model)
    assert loaded.card.config.mapping == SMALL
    unseen = np.flatnonzero(~loaded.card.saw(dive_set.stamp_ns, dive_set.frame, dive_set.recording))
    assert metrics['vision']['frames'] == len(unseen) == pytest.approx(0.15 * len(dive_set), abs=3)
    assert metrics['vision']['found'] == 0

    # The map needs no network: from a pose some pixels off, its patches give the truth.
    refiner = make_refiner(loaded.read_map())
    for n in unseen[::12]:
        grey = dive_set.frame(n).decode()[..., 1]
        start = truth.poses[n].plus(np.full(6, 0.004))
        fix = refiner.refine(grey, loaded.card.camera, start)
        assert np.less(fix.camera_from_valve.distance(truth.poses[n]), (0.0015, 0.2)).all()


def test_fine_tuning_says_what_it_lacks(tiny):
    card = (start := Model.load(tiny)).card
    with pytest.raises(ModelError, match='is a landmarks'):
        fine_tuning.inherit(card.model_copy(update={'architecture': 'resnet'}), start)
    with pytest.raises(ModelError, match=f'has no {WEIGHTS}'):
        fine_tuning.inherit(card, Model(card, {MAP: start.files[MAP]}))


@pytest.mark.parametrize('number', [signal.SIGINT, signal.SIGTERM])
def test_a_signal_loses_no_step_and_a_seed_repeats_a_run(tmp_path, number):
    whole = train_toy(tmp_path / 'whole', dropout=0.5)
    with pytest.raises(KeyboardInterrupt):
        train_toy(tmp_path / 'broken', dropout=0.5, signal_at=(41, number))
    assert (
        torch.load(tmp_path / 'broken.training/toy.pt', weights_only=False)['progress'].steps == 11
    )
    with pytest.raises(ConfigError, match=r'differs in its seed.*--overwrite'):
        train_toy(tmp_path / 'broken', dropout=0.5, seed=1)
    assert train_toy(tmp_path / 'broken', dropout=0.5) == whole
    assert train_toy(tmp_path / 'other', dropout=0.5, seed=1) != whole


def test_two_machines_learn_what_one_does_from_batches_twice_as_large(tmp_path):
    with socket.create_server(('127.0.0.1', 0)) as free:
        meeting = {'MASTER_ADDR': '127.0.0.1', 'MASTER_PORT': str(free.getsockname()[1])}
    machines = [
        subprocess.Popen(
            [sys.executable, sys.modules[train_toy.__module__].__file__, tmp_path / rank],
            env=os.environ | meeting | {'NODE_RANK': rank, 'GLOO_SOCKET_IFNAME': 'lo'},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in '01'
    ]
    alone = train_toy(tmp_path / 'alone', batch=8)
    for machine in machines:
        weights = machine.communicate(timeout=300)[0].split()
        assert [*map(float, weights)] == pytest.approx(alone, abs=0.01)  # bf16 rounds.
    assert train_toy(tmp_path / 'half', batch=4) != pytest.approx(alone, abs=0.01)


def test_a_workspace_is_used_by_one_training_and_is_never_a_folder_of_the_user(tmp_path):
    with open_workspace(tmp_path / 'a', {}, False), pytest.raises(ConfigError, match='is using'):
        open_workspace(tmp_path / 'a', {}, True).__enter__()
    (tmp_path / 'notes.txt').write_text('mine')
    with pytest.raises(ConfigError, match='in the way'):
        open_workspace(tmp_path, {}, True).__enter__()
    assert [path.name for path in tmp_path.iterdir()] == ['notes.txt']


def test_without_a_network_the_missing_weights_are_named(dive, tmp_path):
    offline = (
        'from huggingface_hub import constants; constants.HF_HUB_OFFLINE = True; '
        f'constants.HF_HUB_CACHE = {str(tmp_path / "empty")!r}'
    )
    line = fail('train_posenet', dive / 'set.h5', '-o', tmp_path / 'model', prelude=offline)
    assert 'huggingface.co/timm/mobilenetv4' in line
    assert '--weights' in line
    assert not list(tmp_path.glob('model*'))

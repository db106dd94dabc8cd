"""No command loses a file: not a user's, not another command's, and not to a kill."""

import itertools
import shutil
import subprocess
import sys

import pytest

from ros2_posenet.model.valve_model import DEMO_MODEL
from ros2_posenet.util.errors import ConfigError
from ros2_posenet.util.output import Output
from ros2_posenet.util.yaml_files import write_yaml
from test.helpers import RIG, fail, succeed, write_bag
from test.test_released_formats import VERSION_1


def write(folder, files, **options):
    with Output(**{'writer': 'me', 'folder': folder} | options).write() as new:
        for name, text in files.items():
            (new / name).parent.mkdir(exist_ok=True)
            (new / name).write_text(text)


def visible(folder):
    """Return what a reader sees."""
    paths = (path.relative_to(folder) for path in folder.rglob('*') if path.is_file())
    return {str(name): (folder / name).read_text() for name in paths if str(name)[0] != '.'}


def test_a_rerun_replaces_its_own_files_and_removes_those_that_it_no_longer_writes(tmp_path):
    (tmp_path / 'notes').write_text('mine')
    write(tmp_path, {'a': '1', 'b': '1', 'c': '1', 'deep/d': '1'})
    (tmp_path / 'c').write_text('edited')
    write(tmp_path, {'a': '2'})
    assert visible(tmp_path) == {'notes': 'mine', 'a': '2', 'c': 'edited'}
    assert not (tmp_path / 'deep').exists()


@pytest.mark.parametrize('whose', ['a user', 'another command', 'ours, but edited'])
def test_other_files_are_replaced_only_when_asked(tmp_path, whose):
    if whose != 'a user':
        write(tmp_path, {'a': 'theirs' if whose == 'another command' else '1'}, writer=whose[:4])
    (tmp_path / 'a').write_text('theirs')
    with pytest.raises(ConfigError, match=r'a already exists.*--overwrite'):
        write(tmp_path, {'a': '2', 'b': '2'}, writer='ours')
    assert visible(tmp_path) == {'a': 'theirs'}
    write(tmp_path, {'a': '2'}, writer='ours', overwrite=True)
    assert visible(tmp_path) == {'a': '2'}


def test_an_input_is_never_replaced_under_any_name(tmp_path):
    write(tmp_path / 'out', {'a': '1', 'b': '1'})
    (link := tmp_path / 'link').symlink_to('out/a')
    with pytest.raises(ConfigError, match='is an input'):
        write(tmp_path / 'out', {'a': '2'}, inputs=[link], overwrite=True)
    write(tmp_path / 'out', {'b': '2'}, inputs=[link])
    assert visible(tmp_path / 'out') == {'a': '1', 'b': '2'}


def test_a_second_writer_is_refused_even_if_the_folder_appears_meanwhile(tmp_path):
    folder = tmp_path / 'x' / 'y'
    with Output(writer='first', folder=folder).write() as new:
        (new / 'a').write_text('first')
        for _ in range(2):
            with pytest.raises(ConfigError, match='Another command is writing'):
                write(folder, {'a': 'second'}, overwrite=True)
            write(folder, {'other': 'set'}, key='other')
    assert visible(folder) == {'a': 'first', 'other': 'set'}


KILLED = """
import os, sys
from pathlib import Path
from ros2_posenet.util.output import Output

def run(folder, left, links):
    def count(event, arguments):
        nonlocal left
        if event in ('os.link', 'os.symlink') and not links:
            raise PermissionError
        if event in ('os.rename', 'os.remove', 'os.rmdir') and not (left := left - 1):
            os._exit(9)

    sys.addaudithook(count)
    with Output(writer='me', folder=folder, costly=['set', 'bag'], overwrite=True).write() as new:
        (new / 'bag').mkdir()
        for name in ('set', 'rig', 'bag/new', 'added'):
            (new / name).write_text('new')
    os._exit(0)

for left, folder in enumerate(sys.argv[2:], 1):
    if not os.fork():
        run(Path(folder), left, sys.argv[1] == 'True')
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.parametrize('links', [True, False])
def test_a_kill_at_any_step_leaves_the_old_result_or_the_new(tmp_path, links):
    old = dict.fromkeys(('set', 'rig', 'bag/old', 'dropped'), 'old')
    new = dict.fromkeys(('set', 'rig', 'bag/new', 'added'), 'new')
    folders = [tmp_path / str(n) for n in range(45)]
    for folder in folders:
        write(folder, old, costly=['set', 'bag'])
    codes = subprocess.check_output([sys.executable, '-c', KILLED, str(links), *folders]).split()
    assert (codes[0], codes[-1]) == (b'9', b'0')
    outcomes = []
    for folder in folders:
        seen = visible(folder)
        assert seen in (old, new) if links else len(set(seen.values())) <= 1
        write(folder, {}, key='any later run')
        outcomes.append(visible(folder))
        assert not links or outcomes[-1] == seen
        assert not any(path.is_symlink() for path in folder.rglob('*'))
    assert [outcome for outcome, _ in itertools.groupby(outcomes)] == [old, new]


def test_the_commands_spare_each_other_and_can_be_run_again(tmp_path):
    data, truth, out = VERSION_1 / 'set.h5', VERSION_1 / 'truth.tum', tmp_path / 'out'
    scoring = 'evaluate_pose', data, '--model', DEMO_MODEL, '-o', out
    succeed(*scoring, '--model', DEMO_MODEL)
    before = {path: path.read_bytes() for path in out.iterdir()}
    for job in (
        ('compare_trajectories', truth, out / 'fused.tum'),
        ('estimate_bag', write_bag(tmp_path / 'bag'), '--model', DEMO_MODEL),
        ('evaluate_odometry', data, '--model', VERSION_1 / 'odometry'),
        ('posenet_demo',),
    ):
        assert f'is not as {job[0]} wrote it' in fail(*job, '-o', out)
    assert 'is an input' in fail(*scoring, '--truth', out / 'fused.tum', '--overwrite')
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    succeed(*scoring)
    assert {path.name for path in out.glob('*.tum')} == {'vision.tum', 'fused.tum'}


def test_sets_keep_their_side_files_apart_and_never_replace_their_inputs(tmp_path):
    write_yaml(tmp_path / 'rig.yaml', RIG)
    job = 'label_bags', write_bag(tmp_path / 'bag'), '--no-calibrate', '--overwrite', '--rig'
    for name in ('dive.1', 'dive.2'):
        succeed(*job, 'rig.yaml', '-o', name, cwd=tmp_path)
    assert {path.name for path in tmp_path.glob('*.rig.yaml')} == {
        'dive.1.rig.yaml',
        'dive.2.rig.yaml',
    }
    assert 'is an input' in fail(*job, 'dive.1.rig.yaml', '-o', 'dive.1', cwd=tmp_path)


def test_fine_tuning_never_replaces_the_model_that_it_starts_from(tmp_path):
    model = shutil.copytree(VERSION_1 / 'model', tmp_path / 'model')
    job = VERSION_1 / 'set.h5', '--fine-tune', model, '-o', model, '--overwrite'
    assert 'is an input' in fail('train_posenet', *job)


@pytest.mark.parametrize(
    ('option', 'words'),
    [
        (('--water.murk', 20), 'murk is 20.0. Input should be less than or equal to 10.'),
        (('--nearest-m', 3), 'nearest_m is beyond farthest_m; raise farthest_m.'),
    ],
)
def test_a_bad_option_gives_one_line_and_no_output(tmp_path, option, words):
    line = fail('simulate_dive', '-o', tmp_path / 'dive', *option)
    assert line == f'error: In the options: {words}'
    assert not any(tmp_path.iterdir())

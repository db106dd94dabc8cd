"""label_bags as users run it, above all when something goes wrong."""

import signal

import pytest

from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.sensors.rig import load_rig
from ros2_posenet.util.yaml_files import write_yaml
from test.helpers import RIG, WITHOUT_ROS_OR_TORCH, fail, run, succeed, write_bag


@pytest.fixture
def job(tmp_path):
    write_yaml(tmp_path / 'rig.yaml', RIG)
    write_bag(tmp_path / 'bag')
    return [tmp_path / 'bag', '--rig', tmp_path / 'rig.yaml', '-o', tmp_path / 'out' / 'set.h5']


def listing(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob('*')}


def test_it_runs_without_ros_or_torch_and_overwrites_only_when_asked(job, tmp_path):
    assert '3 of 3 frames labelled' in succeed('label_bags', *job, prelude=WITHOUT_ROS_OR_TORCH)
    before = listing(tmp_path)
    assert '--overwrite' in fail('label_bags', *job)
    assert listing(tmp_path) == before
    job[-1].unlink()
    succeed('label_bags', *job)
    job[-1].unlink()
    with (tmp_path / 'out' / 'set.rig.yaml').open('a') as edited:
        edited.write('# my note\n')
    assert 'set.rig.yaml already exists' in fail('label_bags', *job)


@pytest.mark.parametrize(
    ('file', 'damage', 'words'),
    [
        (
            'rig.yaml',
            lambda b: b.replace(b'/image', b'/cam'),
            'camera.topic in the rig file to one of: /image',
        ),
        ('rig.yaml', lambda b: b.replace(b'mocap', b'mocapp'), 'did you mean mocap'),
        ('rig.yaml', lambda b: b.replace(b'/rov', b'/info'), 'CameraInfo messages on /info'),
        ('bag/bag.mcap', lambda b: b[: len(b) // 2], 'mcap recover'),
        ('bag/bag.mcap', lambda b: b'', 'Cannot read'),
    ],
)
def test_bad_input_gives_one_line_and_no_output(job, tmp_path, file, damage, words):
    (tmp_path / file).write_bytes(damage((tmp_path / file).read_bytes()))
    before = listing(tmp_path)
    assert words in fail('label_bags', *job)
    assert listing(tmp_path) == before


@pytest.mark.parametrize('limit', [3000, 5_000_000])
def test_a_full_disk_leaves_the_old_set(dive, tmp_path, limit):
    (tmp_path / 'set.h5').write_text('old')
    job = dive / 'bag', '--rig', dive / 'rig.yaml', '-o', tmp_path / 'set.h5', '--overwrite'
    full = f'import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))'
    assert 'disk space' in fail('label_bags', *job, prelude=full)
    assert listing(tmp_path) == {tmp_path / 'set.h5': b'old'}


# The command signals itself at its hundredth frame, while its readers run and the set is open.
SIGNAL_WHILE_WRITING = """
import os, signal
from ros2_posenet.data.labelled_set import SetWriter

def append_and_signal(writer, frame, append=SetWriter.append):
    append(writer, frame)
    if len(writer) == 100:
        os.kill(os.getpid(), {number})

SetWriter.append = append_and_signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.
"""


@pytest.mark.parametrize(
    ('number', 'status', 'printed'),
    [
        (signal.SIGINT, 130, 'Interrupted.\n'),
        (signal.SIGTERM, 130, 'Interrupted.\n'),
        (signal.SIGKILL, -signal.SIGKILL, ''),
    ],
)
def test_an_interruption_leaves_the_old_set_and_no_half_set(
    dive, tmp_path, number, status, printed
):
    (tmp_path / 'set.h5').write_text('old')
    job = dive / 'bag', '--rig', dive / 'rig.yaml', '-o', tmp_path / 'set.h5', '--overwrite'
    result = run('label_bags', *job, prelude=SIGNAL_WHILE_WRITING.format(number=int(number)))
    assert (result.returncode, result.stderr) == (status, printed)
    assert [path.read_text() for path in tmp_path.rglob('*.h5')] == ['old']
    if number == signal.SIGKILL:  # The next run clears up.
        assert list(tmp_path.rglob('unfinished'))
        succeed('label_bags', *job, '--no-calibrate')
    assert not any(path.is_dir() for path in tmp_path.iterdir())


def test_the_drafted_rig_file_needs_only_the_measurements(dive, tmp_path):
    draft = succeed('label_bags', dive / 'bag', '--inspect')
    (tmp_path / 'rig.yaml').write_text(draft.replace('X, Y, Z', '0, 0, 0'))
    drafted, right = load_rig(tmp_path / 'rig.yaml'), load_rig(dive / 'rig.yaml')
    assert (drafted.camera, drafted.imu, drafted.mocap) == (right.camera, right.imu, right.mocap)


def test_names_in_the_report_stay_text(job, tmp_path):
    succeed('label_bags', job[0].rename(tmp_path / '<b>&'), *job[1:])
    page = (tmp_path / 'out' / 'set.report.html').read_text()
    assert '&lt;b&gt;&amp;' in page
    assert '<b>' not in page


def test_as_a_node_it_takes_parameters(job):
    pytest.importorskip('rclpy')
    values = f'bags:=["{job[0]}"]', f'rig:={job[2]}', f'output:={job[4]}', 'match:=nearest'
    arguments = ['--ros-args', *(word for value in values for word in ('-p', value))]
    assert '[label_bags]' in succeed('label_bags', *arguments)
    assert LabelledSet(job[4]).camera_from_valve.xyz[0, 2] == pytest.approx(2.36)
    assert 'did you mean overwrite' in fail('label_bags', *arguments, '-p', 'overwirte:=true')

"""The manual's commands, options and links, as it shows them."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

from ros2_posenet.model.valve_model import DEMO_MODEL
from ros2_posenet.sensors.rig import save_rig
from ros2_posenet.sim.pilot import write_video
from ros2_posenet.sim.render import make_camera
from ros2_posenet.util.yaml_files import read_yaml, write_yaml
from test.filmed_planes import CAMERA, HZ, colour_film, surveyed_rig
from test.helpers import succeed
from test.short_dive import write_start

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / 'README.md', ROOT / 'CHANGELOG.md', *sorted((ROOT / 'docs').glob('*.md'))]
COMMANDS = re.findall(r"^    '(\w+)',$", (ROOT / 'setup.py').read_text(), re.M)
QUICK = ('label_bags', 'evaluate_pose', 'estimate_bag', 'compare_trajectories')


def blocks(language):
    text = ''.join(page.read_text() for page in PAGES)
    return re.findall(rf'```{language}\n(.*?)```', text.replace('\\\n', ''), re.S)


LINES = [shlex.split(line, comments=True) for block in blocks('sh') for line in block.splitlines()]


@pytest.mark.parametrize('name', COMMANDS)
def test_help_has_an_example_and_every_option_that_the_manual_uses(name):
    helped = succeed(name, '--help')
    (example,) = re.findall(rf'Example: ({name} .*)', helped)
    known = set(re.findall(r'--[\w.-]+', helped))
    for line in (line for line in [*LINES, example.split()] if line[:1] == [name]):
        assert {word for word in line if word.startswith('--')} <= known


@pytest.fixture
def lab(tmp_path, jpegs):
    """A folder with the files that the manual speaks of. The dive is too short for a map."""
    (dive := tmp_path / 'dive').mkdir()
    write_start(dive, jpegs, 12)
    for name in ('monday', 'tuesday', 'cad'):
        shutil.copytree(dive, tmp_path / name)
    for name in ('model', 'tuned'):
        shutil.copytree(DEMO_MODEL, tmp_path / name)
    for name in ('reference', 'first', 'second'):
        shutil.copy(dive / 'truth.tum', tmp_path / f'{name}.tum')
    shutil.copy(dive / 'rig.yaml', tmp_path)
    rig = read_yaml(dive / 'rig.yaml')
    write_yaml(
        tmp_path / 'camera_and_imu.yaml',
        {key: rig[key] for key in rig if 'mocap' not in key and 'template' not in key},
    )
    (tmp_path / 'valve.jpg').write_bytes(jpegs[0])
    return tmp_path


@pytest.fixture
def sea(tmp_path_factory, jpegs):
    """The same for the commands on videos, whose rig.yaml has a survey."""
    folder = tmp_path_factory.mktemp('sea')
    write_video(folder / 'dive.mp4', colour_film(), HZ, CAMERA, mbps=2)
    other = [cv2.imdecode(jpeg, cv2.IMREAD_COLOR) for jpeg in jpegs[:5]]
    write_video(folder / 'other.mp4', other, HZ, make_camera(640))
    save_rig(folder / 'rig.yaml', surveyed_rig())
    shutil.copytree(DEMO_MODEL, folder / 'model')
    return folder


def test_the_quick_commands_run(lab, sea):
    succeed('label_bags', 'tuesday', '--rig', 'rig.yaml', '-o', 'tuesday.h5', cwd=lab)
    quick = dict.fromkeys(tuple(line) for line in LINES if line and line[0] in QUICK)
    assert {line[0] for line in quick} == set(QUICK)
    for line in quick:
        folder = sea if line[1].endswith('.mp4') else lab
        if '>' in line:
            assert 'vehicle_from_camera' in succeed(*line[: line.index('>')], cwd=folder)
        elif (output := folder / line[line.index('-o') + 1]).suffix == '.h5':
            output.unlink(missing_ok=True)
            assert 'Wrote' in succeed(*line, cwd=folder)
        else:
            assert output.name in succeed(*line, cwd=folder)


def test_the_python_example_finds_the_valve(lab, truth):
    (code,) = blocks('python')
    printed = subprocess.check_output([sys.executable, '-c', code], cwd=lab, text=True)
    xyz = [float(number) for number in re.findall(r'-?\d\.\d+', printed)]
    assert xyz == pytest.approx(truth.poses.xyz[0], abs=0.002)


@pytest.mark.parametrize('page', PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r'\]\((?!http)([^)#]*)#?([^)]*)\)', page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r'^#+ (.*)', target.read_text().lower(), re.M)
            assert anchor in [re.sub(r'[^\w -]', '', title).replace(' ', '-') for title in titles]

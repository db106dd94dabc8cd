import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from ros2_posenet.model.valve_model import DEMO_MODEL
from ros2_posenet.ros.settings import NodeSettings
from ros2_posenet.util.settings import validate
from ros2_posenet.util.yaml_files import read_yaml, write_yaml

ROOT = Path(__file__).parents[1]


def test_the_config_file_lists_every_parameter_at_its_default():
    given = read_yaml(ROOT / 'config' / 'pose_estimator.yaml')['/**']['ros__parameters']
    assert set(given) == set(NodeSettings.model_fields)
    settings = validate(NodeSettings, given | {'model': 'm', 'rig': None}, 'the config file')
    assert settings == NodeSettings(model='m', publish_tf=True)


needs_launch = pytest.mark.skipif(not shutil.which('ros2'), reason='launch has no wheels')
OURS = 'ros2_posenet', 'pose_estimator.launch.py'
PARENT = """
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, LogInfo
from launch.actions import OpaqueFunction, TimerAction
from launch.substitutions import LaunchConfiguration

def report_for_ever(context):
    report = LogInfo(msg=['parent has ', LaunchConfiguration('image')])
    return [TimerAction(period=0.5, actions=[report, OpaqueFunction(function=report_for_ever)])]

def generate_launch_description():
    return LaunchDescription([
        DeclareLaunchArgument('model', default_value='rov.urdf'),
        DeclareLaunchArgument('device', default_value='/dev/video0'),
        IncludeLaunchDescription({ours!r}, launch_arguments={passed!r}.items()),
        DeclareLaunchArgument('image', default_value='its own'),
        OpaqueFunction(function=report_for_ever),
    ])
"""


def launch(*arguments, until):
    """Return what `ros2 launch` printed, up to lines that hold each text of `until` in turn."""
    command = ['timeout', '120', 'ros2', 'launch', *arguments]
    options = {'stdout': subprocess.PIPE, 'text': True, 'start_new_session': True}
    awaited = list(until)
    printed = ''
    with subprocess.Popen(
        command, env=os.environ | {'PYTHONUNBUFFERED': '1'}, **options
    ) as process:
        while awaited and (line := process.stdout.readline()):
            printed += line
            if awaited[0] in line:
                del awaited[0]
        os.killpg(process.pid, signal.SIGINT)
        process.communicate()
    assert not awaited, printed
    return printed


def nested_config(folder):
    node = {'pose_estimator': {'ros__parameters': {'model': str(DEMO_MODEL), 'threads': 1}}}
    every = {'ros__parameters': {'device': 'cpu'}}
    write_yaml(folder / 'nested.yaml', {'/**': every, 'rov': {'arm': node}})
    return {'config': str(folder / 'nested.yaml'), 'namespace': 'rov/arm'}


@needs_launch
def test_with_no_model_the_launch_file_runs_the_demo():
    launch(*OURS, until=['[demo.pose_estimator]: tracking'])


@needs_launch
def test_a_model_under_nested_namespaces_is_no_demo_and_arguments_override_it(tmp_path):
    given = [f'{name}:={value}' for name, value in nested_config(tmp_path).items()]
    assert 'play_dive' not in launch(*OURS, *given, until=['[rov.arm.pose_estimator]: Running'])
    launch(*OURS, *given, 'threads:=999', until=['threads is'])


@needs_launch
@pytest.mark.parametrize(
    ('passed', 'texts'),
    [
        (nested_config, ['[rov.arm.pose_estimator]: Running']),
        (lambda _: {'model': 'absent'}, ['absent is not a model', 'process has died']),
        (lambda _: {}, ['No model was passed']),
    ],
)
def test_when_included_it_neither_takes_from_its_parent_nor_ends_it(tmp_path, passed, texts):
    ours = str(ROOT / 'launch' / OURS[1])
    parent = tmp_path / 'rov.launch.py'
    parent.write_text(PARENT.format(ours=ours, passed=passed(tmp_path)))
    assert 'play_dive' not in launch(str(parent), until=[*texts, 'parent has its own'])

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from ros2_posenet.core.settings import validate
from ros2_posenet.core.yaml_files import read_yaml
from ros2_posenet.ros.settings import NodeSettings

ROOT = Path(__file__).parents[1]


def test_the_config_file_lists_every_parameter_at_its_default():
    given = read_yaml(ROOT / 'config' / 'pose_estimator.yaml')['/**']['ros__parameters']
    assert set(given) == set(NodeSettings.model_fields)
    settings = validate(NodeSettings, given | {'model': 'm', 'rig': None}, 'the config file')
    assert settings == NodeSettings(model='m', publish_tf=True)


@pytest.mark.skipif(not shutil.which('ros2'), reason='ros2cli and launch have no wheels')
def test_with_no_model_the_launch_file_runs_the_demo():
    line = ['timeout', '120', 'ros2', 'launch', 'ros2_posenet', 'pose_estimator.launch.py']
    options = {'stdout': subprocess.PIPE, 'text': True, 'start_new_session': True}
    with subprocess.Popen(line, env=os.environ | {'PYTHONUNBUFFERED': '1'}, **options) as process:
        tracking = any('[demo.pose_estimator]: tracking' in text for text in process.stdout)
        os.killpg(process.pid, signal.SIGINT)
        process.communicate()
    assert tracking

"""The pose_estimator command."""

import sys

from ros2_posenet.cli.common import plain_errors
from ros2_posenet.ros.settings import NodeSettings

_USAGE = """The ROS 2 node: camera and IMU in, the valve's pose out on valve/pose.

Example: pose_estimator --ros-args -p model:=model -r image:=/camera/image_raw

Parameters:"""


def main() -> None:
    if {'-h', '--help'} & set(sys.argv):
        print(_USAGE)
        for name, field in NodeSettings.model_fields.items():
            print(f'  {name:16} {field.description}')
        return
    with plain_errors():
        from ros2_posenet.ros.estimator_node import spin_estimator

        spin_estimator()

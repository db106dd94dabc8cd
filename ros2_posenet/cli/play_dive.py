"""The play_dive command, which the launch file runs when it is given no model."""

import sys
import tempfile
from pathlib import Path

from ros2_posenet.cli.common import plain_errors
from ros2_posenet.cli.demo_dive import make_demo_dive

_LOOP_S = 12.0
_USAGE = """Publish a simulated dive, in a loop, on image/compressed, camera_info and imu.

Example: play_dive --ros-args -r __ns:=/demo"""


def main() -> None:
    if {'-h', '--help'} & set(sys.argv):
        print(_USAGE)
        return
    with plain_errors(), tempfile.TemporaryDirectory() as folder:
        from ros2_posenet.ros.live_demo import play_forever

        play_forever(make_demo_dive(Path(folder), _LOOP_S))

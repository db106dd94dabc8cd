"""The label_bags command, which is also a node when it is given --ros-args."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import tyro
from pydantic import field_validator

from ros2_posenet.cli.common import parse, plain_errors
from ros2_posenet.labelling.inspection import inspect_bags
from ros2_posenet.labelling.label import label_recordings, sidecars
from ros2_posenet.labelling.report import summary
from ros2_posenet.labelling.settings import LabelSettings
from ros2_posenet.sensors.rig import load_rig
from ros2_posenet.util.errors import ConfigError


class Job(LabelSettings):
    """Label recordings: an HDF5 set of images with the valve's pose in each.

    Beside the set go a report and the calibrated rig file. With --ros-args this is a node, and
    the arguments are parameters of the same names.

    Example: label_bags dive.mp4 --rig rig.yaml -o set.h5
    """

    bags: tyro.conf.Positional[list[Path]]
    """Videos, folders of images, ROS 1 or ROS 2 bags, or folders of bags. Bags that overlap in
    time are one recording."""
    rig: Path | None = None
    """The rig file."""
    output: Annotated[Path | None, tyro.conf.arg(aliases=['-o'])] = None
    """The set to write."""
    inspect: bool = False
    """Only list topics, rates and clock problems, and draft a rig file."""

    @field_validator('bags', mode='before')
    @classmethod
    def _one_or_many(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given


def label_bags(job: Job, say: Callable[[str], object] = print) -> None:
    if job.inspect:
        say(inspect_bags(job.bags))
        return
    if not (job.rig and job.output):
        raise ConfigError('Give --rig and --output. To draft a rig file, run with --inspect.')
    segments = label_recordings(job.bags, load_rig(job.rig), job.output, job, job.rig)
    report, rig = sidecars(job.output)
    for line in (*summary(segments), f'Wrote {job.output}, {rig} and {report}'):
        say(line)


def main() -> None:
    with plain_errors():
        if '--ros-args' not in sys.argv:
            label_bags(parse(Job))
            return
        from ros2_posenet.ros.parameters import make_node, read_settings, ros_context

        # The plain arguments, if any, come first; a launch file adds --ros-args after them.
        plain = sys.argv[1 : sys.argv.index('--ros-args')]
        given = parse(Job, plain).model_dump(exclude_defaults=True) if plain else {}
        with ros_context(handle_signals=False):
            node = make_node('label_bags')
            label_bags(read_settings(node, Job, given), node.get_logger().info)

"""The estimate_bag command."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import tyro
from threadpoolctl import threadpool_limits

from ros2_posenet.cli.common import Inline, OutputPath, run
from ros2_posenet.data.bags import Bag
from ros2_posenet.data.file_recording import FileRecording
from ros2_posenet.data.imu_log import read_imu_log
from ros2_posenet.data.sources import input_files, open_sources
from ros2_posenet.data.video_file import VideoFile
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.evaluation.bag_outputs import write_steps
from ros2_posenet.evaluation.bag_replay import Step, Topics, play
from ros2_posenet.localization.limits import Limits
from ros2_posenet.model.runtime import Device
from ros2_posenet.model.valve_model import Model
from ros2_posenet.reporting.page import as_text
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sensors.rig import Rig, load_rig, save_rig
from ros2_posenet.util.output import Output

log = logging.getLogger('ros2_posenet')
_RIG_FILE = 'calibrated_rig.yaml'


def _play_all(
    sources: list[list[Bag] | FileRecording],
    estimator: Estimator,
    topics: Topics,
    imu_log: ImuSamples | None,
    folder: Path,
) -> Iterator[Step]:
    """Each recording is calibrated by itself. The last one's rig is kept."""
    if sum(isinstance(source, VideoFile) for source in sources) > 1:
        log.warning(
            "Each video's stamps begin at 0. For a TUM file that rises, give one at a time."
        )
    for source in sources:
        rig = yield from play(source, estimator, topics, imu_log)
        save_rig(folder / _RIG_FILE, rig)


def estimate_bag(
    bags: tyro.conf.Positional[list[Path]],
    model: Path,
    output: OutputPath,
    topics: Annotated[Topics, Inline],
    limits: Annotated[Limits, Inline],
    rig: Path | None = None,
    no_video: bool = False,
    device: Device = 'auto',
    overwrite: bool = False,
) -> None:
    """Run the node's estimator over recordings, with no motion capture and no ROS.

    Example: estimate_bag dive.mp4 --model model -o poses

    Args:
        bags: Videos, folders of images, ROS 1 or ROS 2 bags, or folders of bags.
        model: A folder from train_posenet.
        output: The folder for fused.tum, poses.csv, calibrated_rig.yaml and overlay.mp4.
        rig: A rig file whose topics, delays and mounts replace those in the model. It may name
            the dive's IMU log.
        no_video: Leave out the video, which is quicker.
        device: Where the network runs.
        overwrite: Also replace files that this command did not write, or that were edited.
    """
    given = load_rig(rig) if rig else None
    files = list(input_files(bags))
    log_file = topics.log_of(given)
    imu_log = read_imu_log(log_file) if log_file else None
    estimator = Estimator(Model.load(model), given, device, limits=limits)
    target = Output(
        writer='estimate_bag',
        folder=output,
        results=['fused.tum', 'poses.csv', _RIG_FILE, *([] if no_video else ['overlay.mp4'])],
        inputs=[rig, *(given.files if given else []), *files],
        overwrite=overwrite,
    )
    with ExitStack() as stack, threadpool_limits(1):
        opened = open_sources(bags, given or Rig(), stack)
        with target.write() as folder:
            steps = _play_all(opened, estimator, topics, imu_log, folder)
            counts = write_steps(steps, estimator, folder, not no_video)
    rows = [[': '.join(filter(None, words)), count] for words, count in counts.most_common(8)]
    print(as_text([['', 'frames'], *rows]))
    print(f'Wrote {output}')


def main() -> None:
    run(estimate_bag)

"""The files that estimate_bag writes. Each grows frame by frame, so memory does not."""

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from ros2_posenet.data.tum import tum_line
from ros2_posenet.estimation.display import draw
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.evaluation.bag_replay import Step
from ros2_posenet.geometry.covariance import expected_error
from ros2_posenet.localization.results import Fix
from ros2_posenet.reporting.video_writer import write_video
from ros2_posenet.util.threads import read_ahead

_POSE_COLUMNS = ('x', 'y', 'z', 'qx', 'qy', 'qz', 'qw', 'expected_m', 'expected_deg')


def write_steps(
    steps: Iterator[Step], estimator: Estimator, folder: Path, video: bool
) -> Counter[tuple[str, str]]:
    """Write fused.tum, poses.csv and the video. Count the frames by state and reason."""
    counts = Counter[tuple[str, str]]()
    add_picture = None
    with ExitStack() as stack:
        tum = stack.enter_context((folder / 'fused.tum').open('w'))
        table = csv.writer(stack.enter_context((folder / 'poses.csv').open('w', newline='')))
        table.writerow(['stamp_ns', 'capture_ns', 'state', *_POSE_COLUMNS, 'reason'])
        # The estimator runs ahead in a thread, while this one draws and encodes.
        for step in stack.enter_context(closing(read_ahead(steps))):
            estimate = step.estimate
            cells = [''] * len(_POSE_COLUMNS)
            counts[estimate.state, estimate.reason] += 1
            fix = estimate.fused
            if isinstance(fix, Fix):
                row = fix.camera_from_valve.row()
                print(tum_line(step.stamp_ns, row), file=tum)
                cells = [f'{value:.7f}' for value in (*row, *expected_error(fix.covariance))]
            times = step.stamp_ns, estimate.capture_ns
            table.writerow([*times, estimate.state, *cells, estimate.reason])
            if video:
                picture = draw(estimator.localizer, estimate, step.frame, step.camera)
                if add_picture is None:
                    height, width, _ = picture.shape
                    add_picture = stack.enter_context(
                        write_video(folder / 'overlay.mp4', width, height)
                    )
                add_picture(step.stamp_ns, picture)
    return counts

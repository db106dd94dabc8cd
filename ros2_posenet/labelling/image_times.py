"""When a recording's images were taken."""

from dataclasses import replace

import numpy as np

from ros2_posenet.config.inputs import INPUTS
from ros2_posenet.config.labelling import ClockConfig
from ros2_posenet.data.file_recording import FileRecording
from ros2_posenet.data.recording import Recording
from ros2_posenet.labelling.clocks import Timeline, repair


def image_timeline(recording: Recording, config: ClockConfig) -> Timeline:
    """Repair the stamps. A bag's are known only once its frames have been read.

    A recorder of video may stamp on arrival, as a driver does. Stills keep no rhythm to restore.
    """
    if not isinstance(recording, FileRecording):
        return repair(recording.images.stamp_ns, recording.images.received_ns, config)
    stamp_ns = recording.stamp_ns
    none_doubtful = np.zeros(len(stamp_ns), bool)
    if len(stamp_ns) < 2 or np.median(np.diff(stamp_ns)) > INPUTS.max_video_period_s * 1e9:
        return Timeline(stamp_ns, stamp_ns, stamp_ns, none_doubtful, 0, [])
    timeline = repair(stamp_ns, stamp_ns, config)
    if recording.rig.mocap or not timeline.doubtful.any():
        return timeline
    # A label that comes from the picture itself is good whatever its time.
    problem = f'stamps are bursty; {timeline.doubtful.sum()} frames are timed only roughly'
    return replace(timeline, doubtful=none_doubtful, problems=[problem])

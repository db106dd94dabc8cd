"""The poses that a finished model gives for the frames of some footage."""

import threading
from dataclasses import dataclass
from functools import cache

from ros2_posenet.config.marking import MARKING
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.estimation.lens_choice import NO_LENS, LensChoice
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.results import Rejected
from ros2_posenet.marking.footage import Footage
from ros2_posenet.marking.marks import Job, Remark
from ros2_posenet.model.valve_model import Model
from ros2_posenet.sensors.images import Frame
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.arrays import evenly_spaced
from ros2_posenet.util.errors import ConfigError, ImageError

_POLL_S = 0.1
_LOOKING = Remark('Looking for the valve. You can scrub meanwhile.')


@dataclass(frozen=True, eq=False)
class View:
    camera: Camera
    camera_from_valve: Pose


class ModelViews:
    """Each frame is located by itself, when it is first asked for. Close it after use."""

    def __init__(self, model: Model, footage: Footage, rig: Rig | None) -> None:
        """`rig` is the user's file, whose lens comes before the recording's and the model's."""
        self._estimator = Estimator(model, device='cpu')
        self._lenses = cache(lambda topic: LensChoice(model.card, rig, topic))
        self._footage = footage
        self.view = cache(self._locate)
        self.job = Job(_LOOKING, working=True)
        self._closed = False
        self._sampler = threading.Thread(target=self._sample, daemon=True)
        self._sampler.start()

    def close(self) -> None:
        self._closed = True
        self._sampler.join()

    def _locate(self, frame: int) -> View | Rejected:
        part, _ = self._footage.part_of(frame)
        try:
            if not (lens := self._lenses(part.topic).choose(part.camera)):
                return Rejected(NO_LENS)
            picture = Frame.from_bgr(self._footage.picture(frame))
            camera = lens.camera.resized(*picture.size)
        except (ImageError, ConfigError) as error:
            return Rejected(str(error))
        fix = self._estimator.see(picture, camera)
        return fix if isinstance(fix, Rejected) else View(camera, fix.camera_from_valve)

    def _sample(self) -> None:
        """Each sample stands for the frames up to the next."""
        while not (self._footage.wait(_POLL_S) or self._closed):
            continue
        starts = evenly_spaced(len(self._footage), MARKING.sampled_frames).tolist()
        located = []
        reason = ''
        for done, start in enumerate(starts, 1):
            if self._closed:
                return
            if isinstance(view := self.view(start), Rejected):
                reason = view.reason
            else:
                located.append((start, [*starts, len(self._footage)][done]))
            self.job = Job(_LOOKING, True, done / len(starts), located=list(located))
        text = f'The model locates {len(located)} of {len(starts)} sampled frames'
        remark = Remark(f'{text}.', 'good') if located else Remark(f'{text}: {reason}', 'bad')
        self.job = Job(remark, located=located)

"""Holds a lens that label_bags took on trust against the map. A wrong one would bend the map."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ros2_posenet.data.labelled_set import Segment
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.camera_model import CameraModel
from ros2_posenet.labelling.lens_check import LensCheck
from ros2_posenet.labelling.map_fit import fit_to_map
from ros2_posenet.mapping.build import MappingError, Reconstruction
from ros2_posenet.mapping.frames import Frames
from ros2_posenet.mapping.views import Views
from ros2_posenet.util.arrays import Array, evenly_spaced
from ros2_posenet.util.errors import DataError

_MOST_POINTS = 1200


def require_sound_lenses(frames: Frames, survey: Reconstruction) -> None:
    """`survey` is the map of these frames."""
    views = frames.views()
    unchecked = (frames.sources[source] for source in np.unique(frames.source))
    by_lens = {
        segment.camera: (data, segment) for data, segment in unchecked if not segment.lens_checked
    }
    for data, segment in by_lens.values():
        with suppress(MappingError):  # So few keyframes neither show a lens nor shape the map.
            if (check := _check(segment, views, survey)).rejected:
                raise DataError(
                    f'The images of {data.path} contradict its camera calibration: '
                    f'{check.difference}. Label again without --no-calibrate, which estimates the '
                    'lens of a moving camera, or correct the calibration.'
                )


def _check(segment: Segment, views: Views, survey: Reconstruction) -> LensCheck:
    model = CameraModel(segment.rig, Pose.identity(), segment.camera, lens_is_guess=False)
    keys = survey.keyframes
    camera = segment.camera.working()
    own = np.array([views.cameras[key] == camera for key in keys])
    some = np.isin(survey.seen.point, evenly_spaced(len(survey.patch_map), _MOST_POINTS))
    seen = survey.seen[own[survey.seen.frame] & some]
    assert views.twists is not None
    labels = views.camera_from_valve[keys]
    twists = views.twists[keys]

    def rig(x: Array) -> tuple[Camera, Pose]:
        earlier_s = (model.delay_ns(x) - model.delay_ns(0 * x)) / 1e9
        moved = labels.plus(-earlier_s * twists).inverse() @ model.mount(x)
        return model.camera(x).working(), moved

    fit = fit_to_map(views, replace(survey, seen=seen), rig, model.zero()).fit
    return LensCheck(model, fit, True, seen.pixel)

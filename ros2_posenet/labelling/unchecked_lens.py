"""Holds a lens that label_bags took on trust against the map. A wrong one would bend the map."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ros2_posenet.config.mapping import AdjustmentConfig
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

_MAX_POINTS = 1200


def require_sound_lenses(
    frames: Frames, config: AdjustmentConfig, reconstruction: Reconstruction
) -> None:
    """`reconstruction` is that of these frames."""
    views = frames.views()
    sources = (frames.sources[source] for source in np.unique(frames.source))
    unchecked = {
        segment.camera: (data, segment)
        for data, segment in sources
        # A survey's labels come from the images through this very lens, so they cannot check it.
        if not (segment.lens_checked or segment.survey)
    }
    for data, segment in unchecked.values():
        with suppress(MappingError):  # So few keyframes neither show a lens nor shape the map.
            check = _check(segment, views, reconstruction, config)
            if check.rejected:
                raise DataError(
                    f'The images of {data.path} contradict its camera calibration: '
                    f'{check.difference}. Label again without --no-calibrate, which estimates the '
                    'lens of a moving camera, or correct the calibration.'
                )


def _check(
    segment: Segment, views: Views, reconstruction: Reconstruction, config: AdjustmentConfig
) -> LensCheck:
    model = CameraModel(segment.rig, Pose.identity(), segment.camera, lens_is_guess=False)
    keyframes = views[reconstruction.keyframes]
    camera = segment.camera.working()
    has_lens = np.array([each == camera for each in keyframes.cameras])
    observations = reconstruction.observations
    some = np.isin(observations.point, evenly_spaced(len(reconstruction.patch_map), _MAX_POINTS))
    observations = observations[has_lens[observations.frame] & some]
    twists = keyframes.twists
    assert twists is not None

    def rig(x: Array) -> tuple[Camera, Pose]:
        earlier_s = (model.delay_ns(x) - model.delay_ns(0 * x)) / 1e9
        labels = keyframes.camera_from_valve.plus(-earlier_s * twists)
        return model.camera(x).working(), labels.inverse() @ model.mount(x)

    own = replace(reconstruction, observations=observations)
    fit = fit_to_map(views, own, rig, model.zero(), config).fit
    return LensCheck(model, fit, True, observations.pixel)

"""Bundle adjustment of a map together with the camera's unknowns."""

from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.findings import Fit
from ros2_posenet.mapping.build import MappingError, Reconstruction
from ros2_posenet.mapping.bundle_adjustment import FIRST_LABEL_SIGMA, RigModel, adjust
from ros2_posenet.mapping.views import Views
from ros2_posenet.util.arrays import Array

_LEAST_SIGHTINGS = 15  # In a frame.
_LEAST_FRAMES = 15
_USUAL_SLACK = 1.3  # That of smoothed motion capture, which findings allows for.
_MOST_SLACK = 4.0
_MOST_MEDIANS = 4.0  # A larger miss is an outlier.


@dataclass(frozen=True, eq=False)
class MapFit:
    fit: Fit
    sighted: Array  # The keyframes that see the map, in order of time.
    valve_from_camera: Pose  # Of those.


def fit_to_map(views: Views, survey: Reconstruction, rig: RigModel, x: Array) -> MapFit:
    """Start from `x`. `rig` gives the camera and the keyframes' labels for any such vector."""
    keys = survey.keyframes
    sighted = np.flatnonzero(np.bincount(survey.seen.frame) >= _LEAST_SIGHTINGS)
    if len(sighted) < _LEAST_FRAMES:
        raise MappingError('Too few frames see the map.')
    sighted = sighted[views.time_s[keys[sighted]].argsort()]
    # Held loosely at first, the poses follow the images, and so show how the labels err.
    bundle = replace(
        survey.bundle,
        shared=x,
        twists=None if views.twists is None else views.twists[keys],
        label_sigma=np.maximum(survey.bundle.label_sigma, FIRST_LABEL_SIGMA),
        label_slack=_MOST_SLACK,
    )
    bundle = adjust(bundle, survey.seen, rig, steps=3)
    slack = label_slack(rig(bundle.shared)[1].minus(bundle.valve_from_camera)[sighted])
    bundle = adjust(replace(bundle, label_slack=slack), survey.seen, rig, steps=4)
    assert bundle.shared_covariance is not None
    fit = Fit(bundle.shared, bundle.shared_covariance)
    return MapFit(fit, sighted, bundle.valve_from_camera[sighted])


def label_slack(miss: Array) -> float:
    """Return the factor on the labels' sigmas, for (N, 6) misses that follow each other in time.

    Errors that last would otherwise count many times over, and bend the lens to fit them.
    """
    miss = (miss / (np.median(np.abs(miss), 0) + 1e-12)).clip(-_MOST_MEDIANS, _MOST_MEDIANS)
    correlation = (miss[1:] * miss[:-1]).sum() / ((miss * miss).sum() + 1e-12)
    frames_as_one = (1 + correlation) / (1 - correlation)
    return float(np.clip(np.sqrt(frames_as_one) / _USUAL_SLACK, 1, _MOST_SLACK))

"""Bundle adjustment of a map together with the camera's unknowns."""

from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.config.mapping import DEFAULT_MAPPING, AdjustmentConfig
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.findings import Fit
from ros2_posenet.mapping.build import MappingError, Reconstruction
from ros2_posenet.mapping.bundle_adjustment import RigModel, adjust
from ros2_posenet.mapping.views import Views
from ros2_posenet.util.arrays import Array

_MIN_OBSERVATIONS = 15  # In a frame.
_MIN_FRAMES = 15
_LOOSE_STEPS = 3
_FINAL_STEPS = 4
_USUAL_SLACK = 1.3  # That of smoothed motion capture, which findings allows for.
_MAX_SLACK = 4.0
_MAX_MEDIANS = 4.0  # A larger residual is an outlier.


@dataclass(frozen=True, eq=False)
class MapFit:
    fit: Fit
    observing: Array  # The keyframes that see the map, in order of time.
    valve_from_camera: Pose  # Of those.


def fit_to_map(
    views: Views,
    reconstruction: Reconstruction,
    rig: RigModel,
    x: Array,
    config: AdjustmentConfig = DEFAULT_MAPPING.adjustment,
) -> MapFit:
    """Start from `x`. `rig` gives the camera and the keyframes' labels for any such vector."""
    keys = reconstruction.keyframes
    observations = reconstruction.observations
    observing = np.flatnonzero(np.bincount(observations.frame) >= _MIN_OBSERVATIONS)
    if len(observing) < _MIN_FRAMES:
        raise MappingError('Too few frames see the map.')
    observing = observing[views.time_s[keys[observing]].argsort()]
    # Held loosely at first, the poses follow the images, and so show how the labels err.
    first_sigma = np.repeat(config.first_prior_sigmas, 3)
    bundle = replace(
        reconstruction.bundle,
        shared=x,
        twists=None if views.twists is None else views.twists[keys],
        prior_sigma=np.maximum(reconstruction.bundle.prior_sigma, first_sigma),
        prior_slack=_MAX_SLACK,
    )
    bundle = adjust(bundle, observations, rig, _LOOSE_STEPS, config)
    _, labels = rig(bundle.shared)
    slack = label_slack(labels.minus(bundle.valve_from_camera)[observing])
    bundle = adjust(replace(bundle, prior_slack=slack), observations, rig, _FINAL_STEPS, config)
    assert bundle.shared_covariance is not None
    fit = Fit(bundle.shared, bundle.shared_covariance)
    return MapFit(fit, observing, bundle.valve_from_camera[observing])


def label_slack(residuals: Array) -> float:
    """Return the factor on the labels' sigmas, for (N, 6) residuals in order of time.

    Correlated errors would otherwise count many times over, and bend the lens to fit them.
    """
    scaled = residuals / (np.median(np.abs(residuals), 0) + 1e-12)
    scaled = scaled.clip(-_MAX_MEDIANS, _MAX_MEDIANS)
    correlation = (scaled[1:] * scaled[:-1]).sum() / ((scaled * scaled).sum() + 1e-12)
    frames_as_one = (1 + correlation) / (1 - correlation)
    return float(np.clip(np.sqrt(frames_as_one) / _USUAL_SLACK, 1, _MAX_SLACK))

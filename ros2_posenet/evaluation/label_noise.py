"""How far a set's labels may be off, by what the labeller knew. The estimator has no say in it."""

import numpy as np

from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.model.uncertainty import Uncertainty
from ros2_posenet.util.arrays import Array


def label_covariances(data: LabelledSet) -> Array | None:
    """Return (N, 6, 6), over the delta of Pose.plus; None if the set does not record its noise."""
    covariances = np.zeros((len(data), 6, 6))
    valid = data.camera_from_valve.valid
    for segment in data.segments:
        labelled = segment.start + np.flatnonzero(valid[segment.start : segment.stop])
        if not len(labelled):
            continue
        if segment.label_noise is None:
            return None
        # Noise turns the vehicle about its tracked origin, and a wrong mount turns the camera.
        noise = Uncertainty(valve=(0, 0), camera=segment.label_noise)
        survey = segment.survey.covariance if segment.survey else None
        bias = Uncertainty(valve=(0, 0), camera=segment.label_bias, survey=survey)
        origin = segment.rig.vehicle_from_camera.pose.inverse().xyz
        for n in labelled:
            label = data.camera_from_valve[n]
            from_origin = Pose(label.rotation, label.xyz - origin)
            of_noise = noise.systematic_covariance(from_origin)
            covariances[n] = of_noise + bias.systematic_covariance(label)
    return covariances

"""How far a set's labels may be off, by what the labeller knew. The estimator has no say in it."""

import numpy as np

from ros2_posenet.core.arrays import Array
from ros2_posenet.core.pose import Pose
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.estimation.uncertainty import Uncertainty


def label_covariances(data: LabelledSet) -> Array | None:
    """Return (N, 6, 6), over the delta of Pose.plus; None if the set does not record its noise."""
    covariances = np.zeros((len(data), 6, 6))
    for take in data.takes:
        labelled = take.start + np.flatnonzero(data.camera_from_valve.valid[take.start : take.stop])
        if not len(labelled):
            continue
        if take.label_noise is None:
            return None
        # Noise turns the vehicle about its tracked origin, and a wrong mount turns the camera.
        noise = Uncertainty(valve=(0, 0), camera=take.label_noise)
        bias = Uncertainty(valve=(0, 0), camera=take.label_bias)
        origin = take.rig.vehicle_from_camera.pose.inverse().xyz
        for n in labelled:
            label = data.camera_from_valve[n]
            from_origin = Pose(label.rotation, label.xyz - origin)
            covariances[n] = noise.lasting(from_origin) + bias.lasting(label)
    return covariances

"""Refuses a recording whose images do not move as its motion capture says."""

import numpy as np
from scipy.spatial.transform import Rotation

from ros2_posenet.config.labelling import AgreementConfig
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.camera_path import CameraPath
from ros2_posenet.labelling.pairs import FramePairs
from ros2_posenet.sensors.transform import euler_deg
from ros2_posenet.util.arrays import Array, evenly_spaced
from ros2_posenet.util.errors import ConfigError


def require_agreement(
    path: CameraPath, x: Array, pairs: FramePairs, config: AgreementConfig
) -> None:
    """`x` is the best fit to the pairs."""
    model = path.model
    pairs = pairs[evenly_spaced(len(pairs), config.scored_pairs)]
    world_from_vehicle = path.world_from_vehicle(x, pairs.time_ns)
    world_from_camera = world_from_vehicle @ model.mount(x)
    score = pairs.rays(path.camera(x)).unexplained_flow(world_from_camera, config.min_pairs)
    if score < config.suspect_score or np.median(pairs.flow_px) < config.min_flow_px:
        return

    # The usual mistake is a mount whose axes are swapped. The fitted lens is then nonsense.
    rays = pairs.rays(model.given_camera.working())
    given = model.given_mount
    swaps = Rotation.create_group('O').as_matrix()  # The 24 rotations of a cube.
    mounts = [Pose(given.rotation @ swap, given.xyz) for swap in swaps]
    scores = [rays.unexplained_flow(world_from_vehicle @ each, config.min_pairs) for each in mounts]
    unswapped_score = rays.unexplained_flow(world_from_camera, config.min_pairs)
    if min(scores) < min(score, config.swapped_ratio * unswapped_score):
        roll, pitch, yaw = euler_deg(mounts[int(np.argmin(scores))])
        raise ConfigError(
            'The images contradict the rotation of vehicle_from_camera, which is that of the '
            'optical frame: x right, y down, z forward. They fit about '
            f'rpy_deg: [{roll:.0f}, {pitch:.0f}, {yaw:.0f}]. Correct the rig file.'
        )
    if score > config.max_score:
        raise ConfigError(
            'The images do not move as the motion capture says. Check mocap.vehicle, '
            'vehicle_from_camera and the calibration; or, to trust them, add --no-calibrate.'
        )

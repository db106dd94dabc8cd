"""What self-calibration has found, in words and as a rig file."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ros2_posenet.config.self_calibration import ImuConfig, LensConfig
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.estimation.inertial import Inertial
from ros2_posenet.geometry import lens
from ros2_posenet.self_calibration.accel_unit import UNITS
from ros2_posenet.self_calibration.gyro_fit import DEGREE
from ros2_posenet.self_calibration.lens_filter import LensFilter
from ros2_posenet.sensors.rig import Rig, save_rig
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.util.errors import DataError
from ros2_posenet.util.output import Output


@dataclass(frozen=True)
class Finding:
    correction: str  # Empty if the given value is in use.
    settled: bool

    def __str__(self) -> str:
        if not self.correction:
            return 'as given' if self.settled else 'not yet confirmed'
        return self.correction + ', roughly' * (not self.settled)


def findings(estimator: Estimator) -> dict[str, Finding]:
    config = estimator.card.config.self_calibration
    found = _of_lens(estimator.lens, config.lens) if estimator.localizer.has_map else {}
    return found | (_of_imu(estimator.inertial, config.imu) if estimator.inertial else {})


def corrections(found: dict[str, Finding]) -> dict[str, str]:
    """Return a sentence for each input that is known to be wrong."""
    return {
        name: f'Corrected the {name}: {each}.'
        for name, each in found.items()
        if each.correction and each.settled
    }


def _of_lens(lenses: LensFilter, config: LensConfig) -> dict[str, Finding]:
    given = lenses.given
    found = lenses.estimate
    optics = readout = ''
    if not np.allclose((lens.to_vector(found) - lens.to_vector(given))[: lens.READOUT], 0):
        optics = (
            f'focal length {found.focal:.1f} px (given {given.focal:.1f}), '
            f'centre {found.cx:.1f}, {found.cy:.1f} (given {given.cx:.1f}, {given.cy:.1f}), '
            f'k1 {found.coefficients[0]:.3f} (given {given.coefficients[0]:.3f})'
        )
    if found.readout_s != given.readout_s:
        readout = f'{1e3 * found.readout_s:.1f} ms (given {1e3 * given.readout_s:.1f})'
    measured = lenses.focal_resolution < config.settled_focal
    agreed = lenses.error[lens.FOCAL] < 2 * config.settled_focal  # Among all hypotheses.
    return {
        'lens': Finding(optics, bool(measured and agreed)),
        'readout': Finding(readout, bool(lenses.error[lens.READOUT] < config.settled_readout_s)),
    }


def _of_imu(inertial: Inertial, config: ImuConfig) -> dict[str, Finding]:
    calibrator = inertial.calibrator
    delay = ''
    mount = ''
    given = calibrator.given
    found = calibrator.in_use
    sound = not inertial.vision_only
    if found.delay_s != given.delay_s:
        delay = (
            f'images are stamped {1e3 * found.delay_s:.1f} ms after the IMU '
            f'(given {1e3 * given.delay_s:.1f})'
        )
    if degrees := inertial.mount_correction_deg:
        mount = f'the camera is turned {degrees:.1f} degrees from the given mount, against the IMU'
    settled_s, settled_rad = config.settled
    settled_s = max(settled_s, config.settled_share * abs(found.delay_s - given.delay_s))
    settled_rad = max(settled_rad, config.settled_share * math.radians(degrees))
    timed = calibrator.delay_error < settled_s
    aligned = calibrator.mount_error < settled_rad
    return {
        'delay': Finding(delay, sound and timed),
        'mount': Finding(mount, sound and aligned),
        'units': Finding(', '.join(_odd_units(inertial)), sound and aligned),
    }


def _odd_units(inertial: Inertial) -> list[str]:
    gyro = inertial.calibrator.in_use.gyro_scale
    accel = inertial.accel_unit.scale
    words = []
    if math.isclose(abs(gyro), DEGREE):
        words.append('the gyro reads degrees a second')
    elif abs(gyro) != 1:
        words.append(f'the gyro reads {1 / abs(gyro):.3g} times rad/s')
    if gyro < 0:
        words.append("the gyro's axes are left-handed")
    if accel and accel != 1:
        words.append(f'the accelerometer reads {UNITS[accel]}')
    if inertial.fusion.accel_sign.sign < 0:
        words.append('the accelerometer is negated')
    return words


def calibrated_rig(estimator: Estimator, image_topic: str | None = None) -> Rig:
    """Return the rig with every settled correction. A rig file has no place for the IMU's units."""
    rig = estimator.rig
    inertial = estimator.inertial
    found = findings(estimator)
    corrected = set(corrections(found))
    camera: dict[str, object] = {}
    changes: dict[str, object] = {}
    if corrected & {'lens', 'readout'} and found['lens'].settled:
        # The topic's name tells whether a lens is that of rectified images.
        topic = image_topic or rig.camera.topic
        camera |= {'intrinsics': estimator.lens.estimate, 'calibration': None, 'topic': topic}
    elif not estimator.rig_gave_lens:  # The model's lens must not come to outrank CameraInfo.
        camera |= {'intrinsics': None, 'calibration': None}
    if inertial and rig.imu and 'delay' in corrected:
        camera['delay_s'] = round(inertial.camera_delay_s, 5)
        changes['imu'] = rig.imu.model_copy(update={'delay_s': round(inertial.imu_delay_s, 5)})
    if inertial and rig.vehicle_from_imu and 'mount' in corrected:
        mount = inertial.fusion.camera_from_imu
        if inertial.camera_tilted:
            changes['vehicle_from_camera'] = Transform.of(
                rig.vehicle_from_imu.pose @ mount.inverse()
            )
        else:
            changes['vehicle_from_imu'] = Transform.of(rig.vehicle_from_camera.pose @ mount)
    return rig.model_copy(update=changes | {'camera': rig.camera.model_copy(update=camera)})


def save_calibration(
    estimator: Estimator, path: Path, inputs: list[Path | None], image_topic: str | None = None
) -> None:
    """Write the calibrated rig, unless a correction is still rough."""
    rough = [
        name for name, each in findings(estimator).items() if each.correction and not each.settled
    ]
    if rough:
        raise DataError(
            f'The {" and the ".join(rough)} must still be measured better. Move the vehicle about '
            'with the valve in view, and save again.'
        )
    target = Output(
        writer='save_rig', folder=path.parent, results=[path.name], inputs=inputs, key=path.name
    )
    with target.write() as folder:
        save_rig(folder / path.name, calibrated_rig(estimator, image_topic))

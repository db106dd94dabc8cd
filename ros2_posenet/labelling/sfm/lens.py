"""The lens of a video: as the unknowns of a fit, and as what the fit has found."""

from dataclasses import replace

import numpy as np

from ros2_posenet.config.labelling import DEFAULT_LABELLING
from ros2_posenet.config.sfm import SharpeningConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.camera_model import CENTRE, FOCAL, RADIAL, READOUT, CameraModel
from ros2_posenet.labelling.findings import Finding, Fit
from ros2_posenet.labelling.lens_check import LensCheck
from ros2_posenet.labelling.sfm.scene import ImageSequence, Scene
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.arrays import Array


def lens_model(sequence: ImageSequence, rough: Camera) -> tuple[CameraModel, Array]:
    """Return the model, and in its terms a rough lens of the working resolution."""
    given = sequence.first_camera
    zoom = rough.focal / given.working().focal
    if sequence.camera is None:
        given = replace(given, fx=zoom * given.fx, fy=zoom * given.fy)
        zoom = 1
    model = CameraModel(Rig(), Pose.identity(), given, lens_is_guess=sequence.camera is None)
    x = model.zero()
    x[FOCAL.columns] = 100 * (zoom - 1) / FOCAL.prior
    x[RADIAL.columns] = (rough.coefficients - given.coefficients)[:2] / RADIAL.prior
    return model, x


def check_lens(model: CameraModel, fit: Fit, pixels: Array, config: SharpeningConfig) -> LensCheck:
    """A given calibration has the benefit of the doubt."""
    doubted = replace(fit, covariance=fit.covariance * config.given_lens_doubt**2)
    check = LensCheck(model, fit, True, pixels)
    thresholds = check.config if check.settled else config.unsettled_lens
    lenient = replace(check, fit=doubted, config=thresholds)
    return check if lenient.replaced else lenient


def concluded(check: LensCheck) -> Array:
    """Return the parameters to keep: only significant changes, unless the whole lens is new.

    A lens that the images tell well is kept whole. Holding its small terms at zero would push
    their effect into the centre, which turns every pose.
    """
    significant, _ = check.conclude()
    if not (check.replaced and check.settled):
        return significant
    held = [] if READOUT.of(significant).any() else [READOUT]
    return check.fit.holding(check.fit.mask(held)).x


def with_lens(scene: Scene, check: LensCheck) -> Scene:
    """Add what was found of the lens."""
    names = {block.name for block in (READOUT, *check.model.lens_blocks)}
    findings = {each.name: each for each in check.conclude()[1] if each.name in names}
    camera = scene.camera
    sigmas = (0.0, 0.0)
    notes = check.notes
    strict = replace(check, config=DEFAULT_LABELLING.calibration.lens)
    if strict.rejected and not check.replaced:
        notes = [f'the camera calibration is kept, but is in doubt: {strict.difference}']
    if check.replaced:
        centre_px = findings[CENTRE.name].sigma.max() / 100 * camera.width
        sigmas = findings[FOCAL.name].sigma.item() / 100, float(centre_px / camera.focal)
    if check.model.lens_is_guess:
        findings = {
            name: _as_estimate(finding, check.settled) for name, finding in findings.items()
        }
    if check.replaced and not check.settled:
        notes = [
            *notes,
            f'the video tells the focal length only to {sigmas[0]:.1%}; film the panel from '
            'further to each side, or calibrate the camera under water',
        ]
    return replace(
        scene,
        lens_sigmas=sigmas,
        lens_checked=check.settled,
        findings=list(findings.values()),
        notes=[*scene.notes, *notes],
    )


def _as_estimate(finding: Finding, whole: bool) -> Finding:
    """No value was given, so none was kept or corrected."""
    estimated = (
        finding.change.any()
        or finding.name == FOCAL.name
        or (whole and finding.name != READOUT.name)
    )
    verdict = 'estimated' if estimated else 'as in an ideal camera'
    return replace(finding, change=np.zeros_like(finding.change), verdict=verdict)

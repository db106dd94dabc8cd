"""Whether the images bear a given lens out. Whatever its source, it is a hypothesis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from ros2_posenet.config.labelling import DEFAULT_LABELLING, LensCheckConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.labelling.camera_model import FOCAL, MOUNT_POSITION, CameraModel
from ros2_posenet.labelling.findings import Finding, Fit, ParameterBlock, conclude
from ros2_posenet.util.arrays import Array, evenly_spaced, norm, unit
from ros2_posenet.util.errors import BagError

_REMEDY = (
    'Record 30 s or more of moving sideways, turning and closing in on the valve; or calibrate the '
    'camera under water and name that file as camera.calibration; or, to trust the rig file and '
    'the calibration, add --no-calibrate.'
)


def lens_difference(first: Camera, second: Camera, pixels: Array) -> tuple[float, float]:
    """Return the degrees by which one lens's rays are turned from the other's, and their warp.

    The warp is what no turn explains, as a share of the rays' spread. A focal length that is 2%
    off gives about 0.02.
    """
    first_rays = unit(first.unproject(pixels))
    second_rays = unit(second.unproject(pixels))
    rotation = Rotation.align_vectors(first_rays, second_rays)[0]
    residual = np.median(norm(rotation.apply(second_rays) - first_rays))
    spread = np.median(norm(first_rays - first_rays.mean(0)))
    return float(np.degrees(rotation.magnitude())), float(residual / spread)


@dataclass(frozen=True, eq=False)
class LensCheck:
    """Judges a fit in which the lens was free."""

    model: CameraModel
    fit: Fit
    mapped: bool  # Whether the fit is a bundle adjustment, or only one to frame pairs.
    pixels: Array  # (N, 2): where the images show texture, at the working resolution.
    config: LensCheckConfig = DEFAULT_LABELLING.calibration.lens

    @cached_property
    def _estimate(self) -> Camera:
        """The given lens, changed wherever the fit contradicts it."""
        return self.model.camera(conclude(self.fit, self.model.blocks)[0])

    @cached_property
    def rejected(self) -> bool:
        """Whether the images contradict a given lens, by enough to matter."""
        blocks = self.model.lens_blocks
        if self.model.lens_is_guess or not blocks:
            return False
        together_and_singly = (blocks, *([block] for block in blocks))
        if all(self.fit.evidence(tested) < 1 for tested in together_and_singly):
            return False  # Another mount explains the images as well.
        given = self.model.given_camera.working()
        config = self.config
        pixels = self.pixels[evenly_spaced(len(self.pixels), config.compared_pixels)]
        turn_deg, warp = lens_difference(given, self._estimate.working(), pixels)
        factor = 1 if self.mapped else config.without_map_factor
        return turn_deg > factor * config.max_turn_deg or warp > factor * config.max_warp

    @property
    def replaced(self) -> bool:
        return self.model.lens_is_guess or self.rejected

    @property
    def _trusted(self) -> tuple[ParameterBlock, ...]:
        return () if self.replaced else self.model.lens_blocks

    @property
    def start(self) -> Array:
        """The parameters to build the next map with."""
        return self.fit.holding(self.fit.mask(self._trusted)).x

    def conclude(self) -> tuple[Array, list[Finding]]:
        return conclude(self.fit, self.model.blocks, self._trusted)

    @property
    def settled(self) -> bool:
        """Whether the images have borne the lens out, or have given a better one."""
        return self.mapped and self.fit.sigma[FOCAL.columns].item() < FOCAL.confirmed

    def require_settled(self, recording: str) -> None:
        """Refuse a recording which shows that something is wrong, but not what is right."""
        if self.rejected and not self.settled:
            raise BagError(
                f'The images of {recording} contradict the camera calibration, and show too little '
                f'motion or texture to estimate another. {_REMEDY}'
            )
        if self.replaced or not self.model.fit_mount:
            return
        # A wrong focal length looks like a camera that sits further forward or back.
        x, _ = self.conclude()
        shift_mm = norm(MOUNT_POSITION.of(x))
        ambiguous = not self.settled and self.fit.evidence([MOUNT_POSITION]) < 1
        if ambiguous and shift_mm > self.config.harmless_shift_mm:
            raise BagError(
                f'In {recording} either the camera calibration is wrong or vehicle_from_camera is '
                f'{shift_mm:.0f} mm off, and the motion cannot tell which. {_REMEDY}'
            )

    @property
    def difference(self) -> str:
        given = self.model.given_camera
        found = self._estimate
        return '; '.join(
            f'{name} has a focal length of {lens.focal:.1f} px, a centre of ({lens.cx:.1f}, '
            f'{lens.cy:.1f}) and a k1 of {lens.coefficients[0]:.3f}'
            for name, lens in (('the given lens', given), ('the estimate', found))
        )

    @property
    def notes(self) -> list[str]:
        if self.rejected:
            replaced = 'the images contradict the camera calibration, so it is replaced'
            return [f'{replaced}: {self.difference}']
        if self.model.lens_blocks and not (self.replaced or self.settled):
            return ['too little motion to check the camera calibration; it is taken as given']
        return []

"""What a simulated dive looks like."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, model_validator

from ros2_posenet.util.settings import Settings

Seed = Annotated[int, Field(ge=0)]


class SceneSettings(Settings):
    """The things in the tank. Dives with the same scene show the same valve."""

    seed: Seed = 0
    """Chooses the stains and where the fittings sit."""
    target: Literal['ring', 'aruco'] = 'ring'
    """A 5 cm valve wheel, or a 10 cm ArUco marker in its place."""
    mount: Literal['box', 'plate', 'stick', 'none'] = 'box'
    """What carries the target. The plate is nearly flat: its fittings stand 12 mm out at most."""
    paint: Literal['stained', 'glossy'] = 'stained'
    """Glossy paint is fresh. It has no marks at all, and mirrors the vehicle's lamps."""
    tag: bool = False
    """Stick a printed AprilTag on the box or the plate, below the valve."""
    wear: Annotated[float, Field(ge=0, le=2)] = 1.0
    """How stained the box and the steel are. At 0 they have almost no texture."""
    tank_shift_m: Annotated[float, Field(ge=0, le=2)] = 0.0
    """How far the whole rig has been carried across the tank."""
    wheel_deg: float = 0.0
    """How far the wheel is turned. The valve frame does not turn with it."""
    arm: bool = False
    """Show a gripper that reaches for the valve."""

    @model_validator(mode='after')
    def _consistent(self) -> SceneSettings:
        if self.tag and not self.has_panel:
            raise ValueError('a tag needs a panel; set mount to box or plate')
        if self.paint == 'glossy' and self.wear != SceneSettings.model_fields['wear'].default:
            raise ValueError('glossy paint is fresh; leave out wear')
        return self

    @property
    def has_panel(self) -> bool:
        return self.mount in ('box', 'plate')


class WaterSettings(Settings):
    murk: Annotated[float, Field(ge=0, le=10)] = 1.0
    """Turbidity: 1 is a clear tank, 4 is murky."""
    caustics: Annotated[float, Field(ge=0, le=10)] = 1.0
    """How strong the moving net of sunlight is."""
    daylight: Annotated[float, Field(ge=0, le=2)] = 1.0
    """Light from above. At 0 only the vehicle's lamps are left."""
    lights: Literal['full', 'far_off', 'near_off'] = 'full'
    """The lab's lights: all on, or without the row far from the target or near it."""
    silt_per_minute: Annotated[float, Field(ge=0, le=15)] = 0.0
    """How often a cloud of silt dims or hides the view, for a second or two."""


class Faults(Settings):
    """What goes wrong in a real lab. The rig file knows of none of it."""

    camera_delay_s: Annotated[float, Field(ge=0, le=1)] = 0.0
    """How late images are stamped."""
    imu_delay_s: Annotated[float, Field(ge=0, le=1)] = 0.0
    """How late IMU samples are stamped."""
    mount_error_deg: Annotated[float, Field(ge=0, le=45)] = 0.0
    """How far the camera and the IMU are turned from the rig file's mounts."""
    mount_error_m: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """How far the camera is from the rig file's mount."""
    gaps_per_minute: Annotated[float, Field(ge=0, le=20)] = 0.0
    """How often motion capture loses the vehicle. Half the time it comes back flipped."""


class DiveSettings(Settings):
    seconds: Annotated[float, Field(ge=1, le=36_000)] = 60.0
    """Length of the dive."""
    seed: Seed = 0
    """Chooses the path and the noise."""
    stills: Annotated[int, Field(ge=1, le=500_000)] | None = None
    """Take this many pictures from all over a hemisphere instead, with exact poses and no IMU."""
    backgrounds: Path | None = None
    """A folder of pictures to put behind stills or a mesh. Without it, made-up clutter."""
    mesh: Path | None = None
    """Your own STL, OBJ or GLB file in place of the scene, with new looks in every frame."""
    mesh_unit: Literal['m', 'cm', 'mm', 'in'] = 'm'
    """The mesh's unit of length."""
    mesh_xyz: tuple[float, float, float] = (0, 0, 0)
    """The mesh's origin, in metres, in the valve frame: x into the panel, y right, z down."""
    mesh_rpy_deg: tuple[float, float, float] = (0, 0, 0)
    """The mesh's roll, pitch and yaw in the valve frame."""
    width: Annotated[int, Field(ge=160, le=3840, multiple_of=32)] | None = None
    """Image width in pixels; 640 for a dive and 1280 for stills. Images are 16:9."""
    nearest_m: Annotated[float, Field(ge=0.15, le=5)] = 0.3
    """How near the camera comes to the valve."""
    farthest_m: Annotated[float, Field(ge=0.15, le=5)] | None = None
    """How far it goes; 1.5 on a dive and 1 for stills."""
    look_away_s: Annotated[float, Field(ge=0, le=30)] = 0.0
    """For about this long, again and again, the pilot turns until the valve is out of view."""
    imu_hz: Annotated[float, Field(ge=1, le=1000)] = 50.0
    """IMU rate."""
    readout_s: Annotated[float, Field(ge=-0.066, le=0.066)] = 0.0
    """A rolling shutter's time from the top row to the bottom one. CameraInfo does not tell it."""
    video: bool = False
    """Write what a pilot has, in place of a bag: an MP4, an ArduSub log and four measured bolts."""
    video_mbps: Annotated[float, Field(ge=0.01, le=200)] | None = None
    """The video's bit rate in Mbit/s. By default 0.2 bits a pixel, as 12 Mbit/s is at 1080p30."""
    overlay: bool = False
    """Burn a clock, the depth and the heading into the video."""
    scene: SceneSettings = SceneSettings()
    water: WaterSettings = WaterSettings()
    faults: Faults = Faults()

    @model_validator(mode='after')
    def _consistent(self) -> DiveSettings:
        if self.ranges_m[0] > self.ranges_m[1]:
            raise ValueError('nearest_m is beyond farthest_m; raise farthest_m')
        if self.backgrounds and not self.in_studio:
            raise ValueError('backgrounds go behind stills or a mesh; add stills or mesh')
        if self.in_studio and self.faults != Faults():
            raise ValueError('stills and meshes have exact poses; leave out the faults')
        if self.stills and self.readout_s:
            raise ValueError('stills do not move; leave out readout_s')
        if self.mesh and self.scene != SceneSettings(arm=self.scene.arm):
            raise ValueError('a mesh replaces the scene; leave out the scene options')
        return self

    @model_validator(mode='after')
    def _fit_for_video(self) -> DiveSettings:
        if not self.video and (self.video_mbps or self.overlay):
            raise ValueError('video_mbps and overlay are for a video; add video')
        if self.video and (self.in_studio or not self.scene.has_panel):
            raise ValueError('a video is of the box or the plate; leave out stills, mesh and mount')
        if self.video and self.faults != Faults():
            raise ValueError('a video has no motion capture, mounts or delays; leave out faults')
        return self

    @property
    def in_studio(self) -> bool:
        """Tell whether there is no tank, and no motion capture with its noise."""
        return bool(self.stills or self.mesh)

    @property
    def image_width(self) -> int:
        return self.width or (1280 if self.stills else 640)

    @property
    def ranges_m(self) -> tuple[float, float]:
        return self.nearest_m, self.farthest_m or (1.0 if self.stills else 1.5)

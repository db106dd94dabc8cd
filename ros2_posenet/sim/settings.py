"""What a simulated dive looks like."""

from typing import Annotated, Literal

from pydantic import Field

from ros2_posenet.core.settings import Settings

Seed = Annotated[int, Field(ge=0)]


class SceneSettings(Settings):
    """The things in the tank. Dives with the same scene show the same valve."""

    seed: Seed = 0
    """Chooses the stains and where the fittings sit."""
    mount: Literal['box', 'stick'] = 'box'
    """What carries the valve."""
    wear: Annotated[float, Field(ge=0, le=2)] = 1.0
    """How stained the box and the steel are. At 0 they have almost no texture."""
    tank_shift_m: Annotated[float, Field(ge=0, le=2)] = 0.0
    """How far the whole rig has been carried across the tank."""
    wheel_deg: float = 0.0
    """How far the wheel is turned. The valve frame does not turn with it."""


class WaterSettings(Settings):
    murk: Annotated[float, Field(ge=0, le=10)] = 1.0
    """Turbidity: 1 is a clear tank, 4 is murky."""
    caustics: Annotated[float, Field(ge=0, le=10)] = 1.0
    """How strong the moving net of sunlight is."""
    daylight: Annotated[float, Field(ge=0, le=2)] = 1.0
    """Light from above. At 0 only the vehicle's lamps are left."""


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
    width: Annotated[int, Field(ge=160, le=3840, multiple_of=32)] = 640
    """Image width in pixels. Images are 16:9."""
    imu_hz: Annotated[float, Field(ge=1, le=1000)] = 50.0
    """IMU rate."""
    scene: SceneSettings = SceneSettings()
    water: WaterSettings = WaterSettings()
    faults: Faults = Faults()

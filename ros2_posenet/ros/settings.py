"""The parameters of pose_estimator."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from ros2_posenet.localization.limits import Limits
from ros2_posenet.model.runtime import Device

Transport = Literal['raw', 'compressed']
Reliability = Literal['auto', 'best_effort', 'reliable']


class NodeSettings(Limits):
    model: Path
    """The folder that train_posenet wrote."""
    rig: Path | None = None
    """A rig file whose delays and mounts replace those in the model."""
    saved_rig: Path = Path('calibrated_rig.yaml')
    """Where the save_rig service writes what the node has calibrated."""
    image_transport: Transport = 'raw'
    """raw reads image; compressed reads image/compressed."""
    device: Device = 'auto'
    """Where the network runs: auto, cpu, cuda or tensorrt. auto takes CUDA if that works."""
    threads: Annotated[int, Field(ge=1, le=64)] = 1
    """CPU threads for the network."""
    reliability: Reliability = 'auto'
    """Of images. auto is best effort, but reliable for raw images if the camera offers that."""
    publish_tf: bool = False
    """Also send the valve's pose on /tf."""
    valve_frame: Annotated[str, Field(min_length=1)] = 'valve'
    """The valve's name in TF. Odometry is in this name plus _up."""
    autostart: bool = True
    """Configure and activate at once. Otherwise wait for a lifecycle manager."""

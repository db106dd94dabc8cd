"""The options of training. Importing this does not import torch."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from ros2_posenet.core.ranges import RangeFilter
from ros2_posenet.core.settings import Settings
from ros2_posenet.estimation.model import Architecture


class RunSettings(Settings):
    minutes: Annotated[float, Field(gt=0, le=10_080)] = 15.0
    """How long the networks train. The steps before and after add about a minute."""
    steps: Annotated[int, Field(gt=0)] | None = None
    """Train for this many batches instead, however long they take."""
    device: Literal['auto', 'cpu', 'cuda'] = 'auto'
    """auto takes a GPU where there is one."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the weights, the order of frames and the augmentation."""


class OdometrySettings(RunSettings):
    width: Annotated[float, Field(gt=0, le=1)] = 0.25
    """Of the depth and flow networks, as a share of DispNet's. The pose networks are full size."""


class TrainSettings(RangeFilter, RunSettings):
    arch: Architecture = 'landmarks'
    """landmarks is ours; googlenet is the thesis's PoseNet; resnet is PoseNet on ResNet-18."""
    weights: Path | None = None
    """Start the backbone from this state dict (.safetensors or .pth) and download nothing."""
    from_scratch: bool = False
    """Start the backbone from random weights. It is far less accurate."""
    beta: tuple[Annotated[float, Field(gt=0)], ...] = ()
    """PoseNet's weight of rotation: 75 for googlenet, 2 for resnet. Give several to search."""
    holdout: Annotated[float, Field(ge=0, le=0.5)] = 0.15
    """The share of frames kept for checking, for the covariance and for train_fusion."""
    split: Literal['sequential', 'tail', 'random', 'recording'] = 'sequential'
    """Hold out blocks of time, the last frames, single frames (flattering) or whole recordings."""
    wheel_radius_m: Annotated[float, Field(ge=0, le=1)] = 0.03
    """What lies this near the valve's origin may turn with the wheel, and is left off the map."""


class FusionSettings(Settings):
    steps: Annotated[int, Field(gt=0, le=100_000)] = 900
    """How many batches the LSTM trains on."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the weights and the made-up faults."""

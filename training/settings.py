"""The options of training. Importing this does not import torch."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from ros2_posenet.core.settings import Settings
from ros2_posenet.estimation.model import Architecture


class TrainSettings(Settings):
    arch: Architecture = 'landmarks'
    """landmarks is ours; googlenet is the thesis's PoseNet; resnet is PoseNet on ResNet-18."""
    minutes: Annotated[float, Field(gt=0, le=10_080)] = 15.0
    """How long the network trains. Mapping before it and export after it add about a minute."""
    steps: Annotated[int, Field(gt=0)] | None = None
    """Train for this many batches instead, however long they take."""
    weights: Path | None = None
    """Start the backbone from this state dict (.safetensors or .pth) and download nothing."""
    from_scratch: bool = False
    """Start the backbone from random weights. It is far less accurate."""
    beta: Annotated[float, Field(gt=0)] = 75.0
    """PoseNet's weight of the quaternion's error against the position's."""
    holdout: Annotated[float, Field(ge=0, le=0.5)] = 0.15
    """The share of frames, in blocks of time, kept for checking and for train_fusion."""
    device: Literal['auto', 'cpu', 'cuda'] = 'auto'
    """auto takes a GPU where there is one."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the weights, the order of frames and the augmentation."""


class FusionSettings(Settings):
    steps: Annotated[int, Field(gt=0, le=100_000)] = 900
    """How many batches the LSTM trains on."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the weights and the made-up faults."""

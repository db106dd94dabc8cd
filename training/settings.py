"""The options of training. Importing this does not import torch."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, model_validator

from ros2_posenet.data.ranges import RangeFilter
from ros2_posenet.localization.limits import Limits
from ros2_posenet.model.architectures import Architecture
from ros2_posenet.util.settings import Settings

CURVES = 'curves'
FUSION_CURVES = 'fusion_curves'


class Hardware(Settings):
    device: Literal['auto', 'cpu', 'cuda'] = 'auto'
    """auto takes a GPU where there is one."""
    devices: Annotated[int, Field(ge=1, le=64)] = 1
    """How many GPUs of this machine train together; on a CPU, how many processes."""
    nodes: Annotated[int, Field(ge=1, le=64)] = 1
    """How many machines train together. Set MASTER_ADDR, MASTER_PORT and NODE_RANK on each."""


class RunSettings(Hardware):
    minutes: Annotated[float, Field(gt=0, le=10_080)] = 15.0
    """How long the networks train. The steps before and after add about a minute."""
    steps: Annotated[int, Field(gt=0)] | None = None
    """Train for this many batches instead, however long they take."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the weights, the order of frames and the augmentation. With --steps, a run repeats."""


class EgomotionSettings(RunSettings):
    width: Annotated[float, Field(gt=0, le=1)] = 0.25
    """Of the depth and flow networks, as a share of DispNet's. The pose networks are full size."""


class TrainSettings(RangeFilter, RunSettings):
    arch: Architecture = 'landmarks'
    """landmarks is ours; googlenet is the thesis's PoseNet; resnet is PoseNet on ResNet-18."""
    fine_tune: Path | None = None
    """Start from this model of the same valve, and keep what it knows of other viewpoints."""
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
    max_error_m: Annotated[float, Field(gt=0, le=1)] = Limits().max_error_m
    """The limit that the node will run with. Labels that leave a larger error are refused."""
    max_error_deg: Annotated[float, Field(gt=0, le=45)] = Limits().max_error_deg
    """The same for the rotation."""

    @property
    def limits(self) -> Limits:
        return Limits(max_error_m=self.max_error_m, max_error_deg=self.max_error_deg)

    @model_validator(mode='after')
    def _one_start(self) -> TrainSettings:
        if sum(map(bool, (self.fine_tune, self.weights, self.from_scratch))) > 1:
            raise ValueError('give only one of --fine-tune, --weights and --from-scratch')
        return self


class FusionSettings(Settings):
    steps: Annotated[int, Field(gt=0, le=100_000)] = 900
    """How many batches the LSTM trains on."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the weights and the made-up faults."""

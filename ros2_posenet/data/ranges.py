"""The distance filter of training and evaluation."""

from typing import Annotated

import numpy as np
from pydantic import Field, model_validator

from ros2_posenet.util.arrays import Array
from ros2_posenet.util.settings import Settings


class RangeFilter(Settings):
    min_range_m: Annotated[float, Field(ge=0)] = 0.0
    """Leave out frames in which the valve is nearer than this."""
    max_range_m: Annotated[float, Field(gt=0)] | None = None
    """Leave out frames in which the valve is farther than this."""

    @model_validator(mode='after')
    def _ordered(self) -> RangeFilter:
        if self.max_range_m and self.max_range_m <= self.min_range_m:
            raise ValueError('max_range_m must be above min_range_m')
        return self

    def holds(self, range_m: Array) -> Array:
        return (range_m >= self.min_range_m) & (range_m <= (self.max_range_m or np.inf))

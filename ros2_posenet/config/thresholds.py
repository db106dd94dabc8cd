"""The base of every config class."""

from typing import Self

from pydantic import model_validator

from ros2_posenet.util.settings import Settings


class Thresholds(Settings):
    """A number must lie on the same side of zero as its default, and a list must not be empty."""

    @model_validator(mode='after')
    def _like_the_defaults(self) -> Self:
        for name in self.model_fields_set:
            default = type(self).model_fields[name].default
            value = getattr(self, name)
            if isinstance(default, int | float) and default and value * default <= 0:
                raise ValueError(f'{name} is {value}; give a number like its default, {default}')
            if default and value == ():
                raise ValueError(f'{name} is empty; give a list, or leave it out')
        return self

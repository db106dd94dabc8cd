"""Typed, frozen settings, and one-line errors for what does not fit them."""

import difflib
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from ros2_posenet.util.errors import ConfigError


class Settings(BaseModel):
    """Refuses unknown keys, NaN and wrong types."""

    model_config = ConfigDict(
        frozen=True,
        extra='forbid',
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        use_attribute_docstrings=True,
        protected_namespaces=(),
    )

    @model_validator(mode='before')
    @classmethod
    def _name_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                known = list(cls.model_fields)
                close = difflib.get_close_matches(str(key).lower(), known, 1)
                advice = f'did you mean {close[0]}?' if close else f'use: {", ".join(known)}'
                raise ValueError(f'the key {key!r} is unknown; {advice}')
        return given


def validate[S: BaseModel](kind: type[S], given: Any, source: object) -> S:
    """Fill `kind`, or raise a ConfigError that names the source and the first wrong key."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise ConfigError(f'{source}: {explain(error)}') from None
    except ConfigError as error:
        raise ConfigError(f'{source}: {error}') from None


def explain(error: ValidationError) -> str:
    """Put the first fault into one sentence."""
    fault = error.errors()[0]
    key = '.'.join(map(str, fault['loc']))
    if fault['type'] == 'missing':
        return f'{key} is missing. Add it.'
    if fault['type'] == 'value_error':
        text = str(fault['ctx']['error'])
        return (f'in {key}, {text}' if key else text) + ('' if text.endswith('?') else '.')
    wanted = 'It should hold "key: value" pairs' if fault['type'] == 'model_type' else fault['msg']
    given = fault['input']
    # In a list, a decimal comma parts one number into two.
    if fault['type'] == 'too_long' or (fault['type'] == 'float_parsing' and ',' in given):
        wanted += '. Write decimals with a point, not with a comma'
    return f'{key or "the content"} is {given!r:.60}. {wanted}.'

"""Typed, frozen settings, and the YAML files that fill them."""

import difflib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

from ros2_posenet.core.errors import ConfigError

MAX_YAML_BYTES = 1 << 20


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
    return f'{key or "the content"} is {fault["input"]!r:.60}. {wanted}.'


def read_yaml(path: Path) -> Any:
    """Parse YAML 1.2, in which 1e-3 is a number and a repeated key is an error."""
    try:
        if path.stat().st_size > MAX_YAML_BYTES:
            raise ConfigError(f'{path} is over 1 MB, too large for a YAML file. Check the path.')
        return YAML(typ='safe', pure=True).load(path.read_bytes())
    except OSError as error:
        raise ConfigError(f'Cannot read {path}: {error.strerror}. Check the path.') from None
    except (YAMLError, ValueError) as error:
        mark = getattr(error, 'problem_mark', None)
        problem = getattr(error, 'problem', None) or str(error).splitlines()[0]
        where = f', line {mark.line + 1}' if mark else ''
        raise ConfigError(
            f'{path}{where}: not valid YAML ({problem}). Correct it, with plain spaces, in UTF-8.'
        ) from None


def write_yaml(path: Path, content: Any) -> None:
    yaml = YAML(typ='safe', pure=True)
    yaml.width = 120
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(content, path)

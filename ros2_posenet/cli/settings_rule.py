"""Has tyro fill settings through `validate`, so that a bad option is one line like any error."""

from functools import wraps
from typing import get_type_hints

import tyro
from tyro.constructors import (
    ConstructorRegistry,
    StructConstructorSpec,
    StructFieldSpec,
    StructTypeInfo,
)

from ros2_posenet.util.settings import Settings, validate

SETTINGS_RULE = ConstructorRegistry()


@SETTINGS_RULE.struct_rule
def _settings(info: StructTypeInfo) -> StructConstructorSpec | None:
    kind = info.type
    if not (isinstance(kind, type) and issubclass(kind, Settings)):
        return None

    @wraps(kind, updated=())  # The help shows its docstring.
    def instantiate(**options: object) -> Settings:
        return validate(kind, options, 'In the options')

    hints = get_type_hints(kind, include_extras=True)
    defaults = dict(info.default if isinstance(info.default, kind) else kind.model_construct())
    fields = tuple(
        StructFieldSpec(
            name=name,
            type=hints[name],
            default=defaults.get(name, tyro.MISSING_NONPROP),
            helptext=field.description,
        )
        for name, field in kind.model_fields.items()
    )
    return StructConstructorSpec(instantiate=instantiate, fields=fields)

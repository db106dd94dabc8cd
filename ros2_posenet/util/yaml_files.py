"""YAML as people type it and as tools write it, within limits of size and nesting."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from ros2_posenet.util.errors import ConfigError
from ros2_posenet.util.text import read_text

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 100_000  # With each alias counted as all that it stands for.
_TAB_WIDTH = 2  # As wide as the "- " before the first key of a list's item.


class _Constructor(SafeConstructor):
    """Also reads OpenCV's matrices, as plain mappings."""


_Constructor.add_constructor('tag:yaml.org,2002:opencv-matrix', SafeConstructor.construct_yaml_map)


def read_small_text(path: Path) -> str:
    """Return the text of a rig file or a calibration."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f'{path} is over 1 MB, too large for such a file. Check the path.')
        return read_text(path)
    except OSError as error:
        raise ConfigError(f'Cannot read {path}: {error.strerror}. Check the path.') from None


def read_yaml(path: Path) -> Any:
    """Parse a file of one document."""
    documents = list(islice(parse_documents(read_small_text(path), path), 2))
    if len(documents) > 1:
        raise ConfigError(f'{path} holds several YAML documents. Remove the --- between them.')
    return documents[0] if documents else None


def with_spaces(text: str) -> str:
    """Editors indent with tabs, and web pages have no-break spaces. YAML takes neither."""
    plain = text.replace('\xa0', ' ')
    indents = re.findall(r'^( +)\w+:', plain, re.MULTILINE)
    return plain.expandtabs(min(map(len, indents), default=_TAB_WIDTH))  # A tab is one level.


def parse_documents(text: str, path: Path) -> Iterator[Any]:
    """Yield those with content. In YAML 1.2, 1e-3 is a number and a repeated key is an error."""
    yaml = YAML(typ='safe', pure=True)
    yaml.Constructor = _Constructor
    yaml.max_depth = MAX_DEPTH
    plain = re.sub(r'\A%YAML:1\.0', '', with_spaces(text))  # As OpenCV 4 and earlier begin a file.
    try:
        for root in yaml.compose_all(plain):
            _require_small(root, path)
            if (document := yaml.constructor.construct_document(root)) is not None:
                yield document
    except MaxDepthExceededError:
        raise _too_deep(path) from None
    except (YAMLError, ValueError, TypeError, AssertionError) as error:  # ruamel raises them all.
        mark = getattr(error, 'problem_mark', None)
        problem = getattr(error, 'problem', None) or str(error).partition('\n')[0]
        where = f', line {mark.line + 1}' if mark else ''
        advice = ', and indent with spaces or with tabs, not both' if '\t' in text else ''
        raise ConfigError(
            f'{path}{where}: not valid YAML ({problem}). Correct it{advice}.'
        ) from None


def _too_deep(path: Path) -> ConfigError:
    return ConfigError(
        f'{path} nests over {MAX_DEPTH} levels deep. Check that it is the right file.'
    )


def _children(node: Node) -> Iterator[Node]:
    if isinstance(node, MappingNode):
        return chain.from_iterable(node.value)
    return iter(node.value if isinstance(node, SequenceNode) else ())


def _require_small(root: Node, path: Path) -> None:
    """A few lines of aliases can stand for billions of values, or for themselves."""
    level = [root]
    left = MAX_VALUES
    for _ in range(MAX_DEPTH):
        level = list(islice(chain.from_iterable(map(_children, level)), left + 1))
        if (left := left - len(level)) < 0:
            raise ConfigError(
                f'{path} holds over {MAX_VALUES} values, its aliases (*name) included. '
                'Check that it is the right file.'
            )
    if level:
        raise _too_deep(path)


def write_yaml(path: Path, content: Any) -> None:
    yaml = YAML(typ='safe', pure=True)
    yaml.width = 120
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(content, path)

"""Changes one top-level key of a YAML text, and leaves the rest as its author typed it.

ruamel's round trip keeps order, style and comments. But it ties a comment on a line of its own to
the value before it, so that removing or adding an item would lose or misplace the next one's
heading. Those lines are therefore lifted out first, and put back above what they stood above.
"""

import io
import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

_NO_WRAPPING = 1 << 20
_USUAL_INDENT = 2


def with_section(text: str, key: str, change: Callable[[CommentedMap], None]) -> str:
    """Return the text after `change` has edited the mapping at `key`, which may be new."""
    lines = [f'{line}\n' for line in text.removesuffix('\n').split('\n')] if text else []
    start, stop, column = _span(lines, key)
    section = textwrap.dedent(''.join(lines[start:stop]))
    edited = textwrap.indent(_edited(section, key, change), ' ' * column)
    return ''.join([*lines[:start], edited, *lines[stop:]])


def merge(node: CommentedMap, old: Mapping[Any, Any], new: Mapping[Any, Any]) -> None:
    """Bring a node that holds `old` to `new`. What is the same keeps its style and comments."""
    for key in old.keys() - new.keys():
        node.pop(key, None)
    for place, (key, value) in enumerate(new.items()):
        if key not in old:
            node.insert(min(place, len(node)), key, _as_node(value))
        elif isinstance(value, dict) and key in node and node[key].keys() >= old[key].keys():
            merge(node[key], old[key], value)
        elif value != old[key]:
            node[key] = _as_node(value)


def _as_node(value: Any) -> Any:
    if isinstance(value, dict):
        return _in_flow({key: _as_node(each) for key, each in value.items()})
    if isinstance(value, Path):
        return str(value)
    return _in_flow(list(value)) if isinstance(value, tuple) else value


def _in_flow(content: list[Any] | dict[Any, Any]) -> CommentedSeq | CommentedMap:
    """Return a collection that is written on one line."""
    node = CommentedMap(content) if isinstance(content, dict) else CommentedSeq(content)
    node.fa.set_flow_style()
    return node


def _has_content(line: str) -> bool:
    return not re.fullmatch(r'\s*(#.*)?\s*|(---|\.\.\.)\s*(#.*)?\s*|%YAML.*\s*', line)


def _span(lines: list[str], key: str) -> tuple[int, int, int]:
    """Return the lines that hold the key, without the comments around them, and its column."""
    content = [number for number, line in enumerate(lines) if _has_content(line)]
    if not content:
        return len(lines), len(lines), 0
    root = YAML().compose(''.join(lines))
    end = content[-1] + 1
    if root.flow_style:
        return content[0], end, 0
    column = root.value[0][0].start_mark.column
    starts = [name.start_mark.line for name, _ in root.value]
    for (name, _), start, following in zip(root.value, starts, [*starts[1:], end], strict=True):
        if name.value == key:
            return start, max(number for number in content if number < following) + 1, column
    return end, end, column


def _entries(node: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each collection with each of its keys, in the order of the text."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _entries(node[key])


def _identity(parent: Any, key: Any) -> Hashable:
    """A list's item is the same at another index."""
    moves = isinstance(parent, list) and isinstance(parent[key], dict)
    return id(parent[key]) if moves else (id(parent), key)


def _line(parent: Any, key: Any) -> int:
    return parent.lc.data.get(key, [parent.lc.line])[0]  # A merged key has no line of its own.


def _indents(bare: str) -> dict[str, int]:
    """Return ruamel's settings for the text's own steps: to a nested key, and to a list's dash."""
    step = re.search(r'^( +)\w', bare, re.MULTILINE)
    dash = re.search(r'^( *)\w+:.*\n\1( *)(- +)', bare, re.MULTILINE)
    offset, width = (len(dash[2]), len(dash[3])) if dash else (_USUAL_INDENT, len('- '))
    mapping = len(step[1]) if step else _USUAL_INDENT
    return {'mapping': mapping, 'sequence': offset + width, 'offset': offset}


def _edited(text: str, key: str, change: Callable[[CommentedMap], None]) -> str:
    bare: list[str] = []
    headings: dict[int, str] = defaultdict(str)  # By the number of the bare line below.
    for line in io.StringIO(text):
        if _has_content(line):
            bare.append(line)
        else:
            headings[len(bare)] += line

    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = _NO_WRAPPING
    yaml.indent(**_indents(''.join(bare)))
    root = yaml.load(''.join(bare)) or CommentedMap()
    entries = list(_entries(root))  # While they live, no new object can take their ids.
    before = [(_line(*entry), _identity(*entry)) for entry in entries]
    root[key] = root.get(key) or CommentedMap()
    change(root[key])
    yaml.dump(root, stream := io.StringIO())

    lines = list(io.StringIO(stream.getvalue()))
    written = zip(_entries(root), _entries(YAML().load(stream.getvalue())), strict=True)
    now = {_identity(*entry): _line(*reread) for entry, reread in written}
    for old_line, heading in reversed(headings.items()):
        kept = (now[identity] for line, identity in before if line >= old_line and identity in now)
        if (line_number := next(kept, None)) is None:
            lines.insert(len(stream.getvalue().splitlines()), heading)
        else:
            lines[line_number] = heading + lines[line_number]
    return ''.join(lines)

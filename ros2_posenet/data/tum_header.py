"""Tells from a pose file's header which column is which, and in what units."""

import re
from dataclasses import dataclass

_ORDER = ('x', 'y', 'z', 'qx', 'qy', 'qz', 'qw')
_UNIT = r'\s*[\[(]\s*(\w{0,2})\s*[\])]|_(m|cm|mm|s|ms|us|ns)$'
_PATH = r'(?:.*[._ ])?'  # As in field.pose.position.x.
_FRAMES = r'(?:[._ ].*)?[._ ]?'  # As in EuRoC's p_RS_R_x.
_ROTATION_WORD = 'q|quat(?:ernion)?|rot(?:ation)?|ori(?:ent(?:ation)?)?|att(?:itude)?'
_ROTATION = re.compile(rf'(?:r|{_PATH}(?:{_ROTATION_WORD})){_FRAMES}([wxyz0-4])')
_POSITION = re.compile(rf'(?:[tp]|{_PATH}(?:pos(?:e|ition)?|trans(?:lation)?)){_FRAMES}([xyz])')
_SCALAR_FIRST = re.compile(r'(?<![a-z])q?w\W*q?x\W*q?y\W*q?z\b|scalar.first|\bq[04]\b')
_TIME = re.compile(r't|ts|secs?|seconds|.*(?:time|stamp).*')
_METRES = {'cm': 0.01, 'mm': 0.001}
_EXPONENT = {'s': 9, 'ms': 6, 'us': 3, 'ns': 0}


@dataclass(frozen=True)
class Columns:
    stamp: int = 0
    pose: tuple[int, ...] = (1, 2, 3, 4, 5, 6, 7)  # Of x, y, z, qx, qy, qz and qw.
    metres: float = 1.0  # In one unit of position.
    stamp_exponent: int | None = None  # A stamp's unit is 10 to this, in nanoseconds, if stated.


def _bare(title: str) -> str:
    return re.sub(_UNIT, '', title)


def _unit(title: str) -> str:
    found = re.search(_UNIT, title)
    return (found[1] or found[2] or '') if found else ''


def _roles(titles: list[str]) -> dict[str, int]:
    """Return the place of the first title for each of _ORDER that is there."""
    roles: dict[str, int] = {}
    for place, title in enumerate(map(_bare, titles)):
        if found := _ROTATION.fullmatch(title):
            roles.setdefault(f'q{found[1]}', place)
        elif found := _POSITION.fullmatch(title):
            roles.setdefault(found[1], place)
        elif title in ('x', 'y', 'z', 'w'):  # The second x is the quaternion's.
            roles.setdefault(f'q{title}' if title in roles or title == 'w' else title, place)
    if 'q0' in roles:  # Numbered from 0, the scalar is first. From 1, it may be at either end.
        numbered = dict(zip(('q0', 'q1', 'q2', 'q3'), ('qw', 'qx', 'qy', 'qz'), strict=True))
        return {numbered.get(role, role): place for role, place in roles.items()}
    return roles


def _by_titles(titles: list[str]) -> Columns | None:
    roles = _roles(titles)
    times = [place for place, title in enumerate(titles) if _TIME.fullmatch(_bare(title))]
    if not (times and set(_ORDER) <= set(roles)):
        return None
    # `rostopic echo -p` gives the time of receipt first, and the message's own stamp later.
    stamp = next((place for place in times if titles[place].endswith('header.stamp')), times[0])
    metres = _METRES.get(_unit(titles[roles['x']]), 1.0)
    pose = tuple(roles[role] for role in _ORDER)
    return Columns(stamp, pose, metres, _EXPONENT.get(_unit(titles[stamp])))


def _by_prose(line: str) -> Columns | None:
    """Read a remark such as "format: time, position (x y z), quaternion (w x y z)"."""
    words = [word for word in re.findall(r'\w+', line) if _roles([word])]
    roles = _roles(words)
    if len(words) != len(_ORDER) or set(roles) != set(_ORDER):
        return None
    return Columns(pose=tuple(1 + roles[role] for role in _ORDER))


def read_header(lines: list[str], width: int) -> Columns | None:
    """Return the columns of rows with `width` cells, or None if they cannot be told."""
    lines = [line.lower().replace('"', '').strip('#% \t,;') for line in reversed(lines)]
    for line in lines:
        for separator in (r'[,;\t]', r'\s+(?![\[(])'):
            titles = [title.strip() for title in re.split(separator, line)]
            if len(titles) == width and (columns := _by_titles(titles)):
                return columns
    if width != len(_ORDER) + 1:
        return None
    if columns := next(filter(None, map(_by_prose, lines)), None):
        return columns
    # "Converted from wxyz" and "in wxyz order" mean the opposite, so neither is guessed at.
    return None if any(map(_SCALAR_FIRST.search, lines)) else Columns()

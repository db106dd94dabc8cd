"""The survey of a rig file, as the page's marks and back."""

import shutil
from collections.abc import Mapping
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAMLError
from ruamel.yaml.comments import CommentedMap

from ros2_posenet.marking.marks import (
    BLANK,
    ConflictError,
    MarkedAxes,
    Marks,
)
from ros2_posenet.marking.typed_numbers import METRES, Form
from ros2_posenet.marking.yaml_section import merge, with_section
from ros2_posenet.sensors.rig import Rig, as_rig
from ros2_posenet.sensors.survey import Axes, Survey
from ros2_posenet.util.errors import ConfigError
from ros2_posenet.util.settings import validate
from ros2_posenet.util.staging import open_stage
from ros2_posenet.util.yaml_files import MAX_BYTES, parse_documents, read_small_text, with_spaces


class SurveyFile:
    """The file need not exist yet. Keys that the page does not show stay as they are."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.load()

    def load(self, first_id: int = 0) -> None:
        content = self._parse(self._read())
        if not content.get('survey'):  # A blank key is waiting for this page.
            content.pop('survey', None)
        rig = as_rig(content, self.path)
        if rig.mocap:
            raise ConfigError(
                f'{self.path} has mocap, which a survey takes the place of. Name another rig '
                "file, or give --model to check a finished model's origin."
            )
        self.rig = rig
        self._survey = self._survey_in(content)  # With its paths as they are typed.
        self.marks = _as_marks(self._survey, first_id, self.path)

    def survey(self, marks: Marks, form: Form) -> Survey:
        """Leave out what cannot be read, and tell `form` of it."""
        stored = self._survey.model_dump()
        ids = [each.id for each in self.marks.points] + [each.id for each in self.marks.distances]
        kept = dict(zip(ids, stored['points'] + stored['distances'], strict=True))
        names = {point.id: point.name.strip() or str(n) for n, point in enumerate(marks.points, 1)}
        points = []
        for point in marks.points:
            label = f'Point {names[point.id]}'
            typed = ''.join(point.place).strip()
            xyz = form.vector(METRES, point.place, str(point.id), label) if typed else None
            edits = {'name': point.name.strip() or None, 'xyz': xyz, 'pixels': point.pixels}
            points.append(kept.get(point.id, {}) | edits)
        distances = []
        for distance in marks.distances:
            between = [names.get(end) for end in distance.between]
            label = 'The distance from {} to {}'.format(*between)
            metres = form.number(METRES, distance.length, str(distance.id), label)
            if metres is not None and metres <= 0:
                form.faults[str(distance.id)] = f'{label} is not above 0. Type its length.'
            elif metres:
                distances.append(kept.get(distance.id, {}) | {'between': between, 'metres': metres})
        marked = {'points': points, 'distances': distances, 'axes': _axes(marks.axes, names)}
        return validate(Survey, stored | marked, 'The survey')

    def save(self, marks: Marks) -> None:
        """Other keys may have been edited meanwhile, and stay so. The survey must not have been."""
        survey = self.survey(marks, form := Form())
        form.require_sound()
        if len(set(survey.names)) < len(survey.names):
            raise ConfigError('Two points have the same name. Rename one.')
        path = self.path.resolve()  # A link stays a link.
        with open_stage(path.parent, path.name) as stage:
            stored = self._bytes()
            text = self._edited(marks, survey)
            ending = '\r\n' if stored and b'\r' in stored else '\n'
            (stage.new / path.name).write_text(text, 'utf-8', newline=ending)
            if stored is not None:
                shutil.copymode(path, stage.new / path.name)
            if self._bytes() != stored:
                raise self._conflict()
            stage.commit([])
        self._survey = survey
        self.marks = marks

    def _edited(self, marks: Marks, survey: Survey) -> str:
        """Return the file's text with this survey, once that is known to read back right."""
        text = self._read()
        content = self._parse(text)
        if text and self._survey_in(content) != self._survey:
            raise self._conflict()
        # A file that has gone holds nothing to keep.
        old = (self.marks, self._survey) if text else (Marks(), Survey())
        try:
            text = with_section(with_spaces(text), 'survey', partial(_update, *old, marks, survey))
        except YAMLError:
            text = ''
        if len(text.encode()) > MAX_BYTES:
            raise ConfigError(f'{self.path} would be over 1 MB. Remove some clicks.')
        written = self._parse(text)
        if self._survey_in(written) != survey or written != content | {
            'survey': written.get('survey')
        }:
            raise ConfigError(
                f'The survey of {self.path} cannot be edited in place. Write it without aliases '
                '(*name) and without text that spans lines.'
            )
        validate(Rig, written, self.path)
        return text

    def _conflict(self) -> ConflictError:
        return ConflictError(
            f'The survey in {self.path} has changed since it was read, so nothing was saved. '
            'Load the file to see it. Undo then brings your marks back, to save in its place.'
        )

    def _bytes(self) -> bytes | None:
        return self.path.read_bytes() if self.path.exists() else None

    def _read(self) -> str:
        text = read_small_text(self.path) if self.path.exists() else ''
        return text.replace('\r\n', '\n').replace('\r', '\n')

    def _parse(self, text: str) -> dict[str, Any]:
        documents = list(parse_documents(text, self.path))
        if len(documents) > 1 or not all(isinstance(each, dict) for each in documents):
            raise ConfigError(f'{self.path} is not a rig file. Name one, or a file to be made.')
        return documents[0] if documents else {}

    def _survey_in(self, content: dict[str, Any]) -> Survey:
        return validate(Survey, content.get('survey') or {}, f'{self.path}, survey')


def _as_marks(survey: Survey, first_id: int, path: Path) -> Marks:
    ids = count(first_id)
    points = [
        {
            'id': next(ids),
            'name': point.name or '',
            'place': list(map(METRES.write, point.xyz)) if point.xyz else BLANK,
            'pixels': point.pixels,
        }
        for point in survey.points
    ]

    def id_of(name: str) -> int:
        if name not in survey.names:
            raise ConfigError(f'{path}: the survey has no point {name}. Correct that name.')
        return first_id + survey.names.index(name)

    distances = [
        {
            'id': next(ids),
            'between': list(map(id_of, distance.between)),
            'length': METRES.write(distance.metres),
        }
        for distance in survey.distances
    ]
    given = survey.axes or Axes()
    axes = {
        'origin': given.origin and id_of(given.origin),
        'panel': given.panel and list(map(id_of, given.panel)),
        'line': list(map(id_of, given.right or given.down or ())) or (None, None),
        'direction': 'down' if given.down else 'right',
    }
    return Marks.model_validate({'points': points, 'distances': distances, 'axes': axes})


def _axes(marked: MarkedAxes, names: Mapping[Any, str]) -> dict[str, Any] | None:
    line = [names.get(end) for end in marked.line]
    axes = {
        'origin': names.get(marked.origin),
        'panel': [names[each] for each in marked.panel or () if each in names] or None,
        marked.direction: line if all(line) else None,
    }
    return axes if any(axes.values()) else None


def _update(old_marks: Marks, old: Survey, marks: Marks, new: Survey, node: CommentedMap) -> None:
    """Change only what differs, so that the rest keeps its style and its comments."""
    was = old.model_dump(exclude_defaults=True)
    now = new.model_dump(exclude_defaults=True)
    for key in ('points', 'distances'):
        stored = zip(getattr(old_marks, key), node.get(key, ()), was.pop(key, ()), strict=True)
        by_id = {mark.id: (item, content) for mark, item, content in stored}
        items = []
        for mark, content in zip(getattr(marks, key), now.pop(key, ()), strict=True):
            item, before = by_id.get(mark.id, (CommentedMap(), {}))
            merge(item, before, content)
            items.append(item)
        if not items:
            node.pop(key, None)
        elif [mark.id for mark in getattr(marks, key)] != list(by_id):
            node[key] = items
    merge(node, was, now)

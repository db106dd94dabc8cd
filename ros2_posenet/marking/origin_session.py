"""Marking a finished model's true origin, and moving the model there."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML

from ros2_posenet.config.marking import MARKING
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.survey.checks import MIN_POINTS
from ros2_posenet.labelling.survey.clicks import Pixels
from ros2_posenet.localization.results import Rejected
from ros2_posenet.marking import sightings
from ros2_posenet.marking.clicked_origin import ClickedOrigin
from ros2_posenet.marking.footage import Footage
from ros2_posenet.marking.marks import (
    ConflictError,
    Job,
    Line,
    MarkedPoint,
    Marks,
    Receipt,
    Remark,
    Review,
)
from ros2_posenet.marking.model_views import ModelViews
from ros2_posenet.marking.typed_numbers import DEGREES, METRES, Form
from ros2_posenet.model.moving import moved_model
from ros2_posenet.model.valve_model import LEARNED_NOISE, MODEL_FILES, Model
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.sensors.survey import Survey
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.util.arrays import norm
from ros2_posenet.util.errors import ConfigError, PoseNetError
from ros2_posenet.util.output import Output

_UNMARKED = Marks(points=(MarkedPoint(id=0, name='origin'),))


class OriginSession:
    """Close it after use."""

    editor = 'origin'
    saved = _UNMARKED

    def __init__(self, folder: Path, model: Model, footage: Footage, rig: Rig | None) -> None:
        self.target = str(folder)
        self._folder = folder
        self._model = model
        self._footage = footage
        self._rig = rig
        self._views = ModelViews(model, footage, rig)

    def close(self) -> None:
        self._views.close()

    def job(self) -> Job:
        return self._views.job

    def restart(self, marks: Marks) -> None:
        self._views.close()
        self._views = ModelViews(self._model, self._footage, self._rig)

    def reload(self, first_id: int) -> None:
        self._model = Model.load(self._folder)
        self.restart(_UNMARKED)

    def review(self, marks: Marks, frame: int) -> Review:
        form = Form()
        try:
            move, sigma_m = self._move(marks, form)
            verdict = self._describe(move, sigma_m)
        except PoseNetError as error:
            move = Pose.identity()
            verdict = Remark(str(error), 'bad')
        review = Review(verdict, faults=form.faults)
        if isinstance(view := self._views.view(frame), Rejected):
            return replace(review, frame_note=f'No pose in this frame: {view.reason}')

        clicked = ClickedOrigin.of(self._views, _pixels(marks), frame)
        lines = sightings.axes(clicked.scene, move, 0)
        if _moves(move):
            saved = sightings.axes(clicked.scene, Pose.identity(), 0)
            lines = [*(Line(line.pixels, 'before') for line in saved), *lines]
        return replace(review, points={0: clicked.sighting()}, lines=lines)

    def save(self, marks: Marks) -> Receipt:
        move, sigma_m = self._move(marks, Form())
        if not _moves(move):
            raise ConfigError('The origin has not moved, so there is nothing to save.')
        moved = moved_model(self._model, move, sigma_m)
        target = Output(
            writer='mark_panel', folder=self._folder, costly=MODEL_FILES, overwrite=True
        )
        with target.write() as folder:
            if Model.load(self._folder).card != self._model.card:
                raise ConflictError(
                    f'Another command has replaced {self._folder}, so nothing was saved. '
                    'Load it, and check its origin.'
                )
            moved.save(folder)
        self.reload(0)
        text = f'Saved {self.target}. Restart any node that uses it.'
        if listing := _placement(moved.card.rig):
            text += ' To label more dives in this frame, put this in your rig file:'
        return Receipt(Remark(text, 'good'), listing, _UNMARKED)

    def _move(self, marks: Marks, form: Form) -> tuple[Pose, float]:
        """Return the new frame in the saved one, and the sigma of its origin along each axis."""
        shift = form.vector(METRES, _or_zero(marks.shift), 'shift', 'The shift')
        turn = form.vector(DEGREES, _or_zero(marks.turn), 'turn', 'The turn')
        form.require_sound()
        assert shift
        origin = np.zeros(3)
        sigma_m = 0.0
        if pixels := _pixels(marks):
            origin, sigma_m = ClickedOrigin.of(self._views, pixels).triangulated()
        move = Transform.model_validate({'xyz': (origin + shift).tolist(), 'rpy_deg': turn}).pose
        if (metres := norm(move.xyz)) > MARKING.max_shift_m:
            raise ConfigError(
                f'The origin would move by {metres:.3g} m; the limit is {MARKING.max_shift_m:g} m. '
                'Check the unit.'
            )
        return move, sigma_m

    def _describe(self, move: Pose, sigma_m: float) -> Remark:
        if not _moves(move):
            return Remark('The axes are as the model has them.')
        card = self._model.card
        metres, degrees = move.distance(Pose.identity())
        along = 'x {:z.1f}, y {:z.1f}, z {:z.1f}'.format(*1e3 * move.xyz)
        lines = [f'The origin moves {1e3 * metres:.1f} mm ({along}), and turns {degrees:.2f}°.']
        if sigma_m:
            lines.append(f'The clicks add {1e3 * sigma_m:.1f} mm an axis to every covariance.')
        if 0 < card.training.get('wheel_radius_m', 0) < norm(move.xyz - card.uncertainty.pivot):
            lines.append(
                'Training left the wheel off the map around the old origin. If a wheel turns at '
                'the new one, label and train again.'
            )
        from_trained_m = norm(move.xyz - card.noise_model_origin)
        if (
            LEARNED_NOISE in self._model.files
            and from_trained_m > card.config.max_noise_model_shift_m
        ):
            lines.append('After so long a move, the LSTM rests until train_fusion is run again.')
        if (survey := card.rig.survey) and degrees > 0 and _by_distances(survey):
            lines.append('A survey by distances cannot hold the turn, so new labels will lack it.')
        return Remark('\n'.join(lines), 'good')


def _by_distances(survey: Survey) -> bool:
    measured = sum(point.xyz is not None for point in survey.points)
    return bool(survey.distances) and measured < MIN_POINTS


def _pixels(marks: Marks) -> Pixels:
    return marks.points[0].pixels if marks.points else {}


def _or_zero(texts: tuple[str, ...]) -> list[str]:
    return [text.strip() or '0' for text in texts]


def _moves(move: Pose) -> bool:
    return bool(move.minus(Pose.identity()).any())


def _placement(rig: Rig) -> str:
    """Return the part of a rig file that fixes the valve frame."""
    keys = {'template_from_valve', 'survey'}
    if not (content := rig.model_dump(mode='json', include=keys, exclude_defaults=True)):
        return ''
    yaml = YAML(typ='safe', pure=True)
    yaml.dump(content, text := io.StringIO())
    return text.getvalue()

"""Marking a finished model's true origin, and moving the model there."""

import io
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML

from ros2_posenet.config.marking import MARKING
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.labelling.survey.checks import MIN_POINTS
from ros2_posenet.labelling.survey.clicks import ClickedPoint, Clicks, Pixels, triangulate_point
from ros2_posenet.localization.results import Rejected
from ros2_posenet.marking import sightings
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
from ros2_posenet.marking.model_views import ModelViews, View, scene_of
from ros2_posenet.marking.typed_numbers import DEGREES, METRES, Form
from ros2_posenet.model.moving import moved_model
from ros2_posenet.model.valve_model import LEARNED_NOISE, MODEL_FILES, Model
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.sensors.survey import Survey
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.errors import ConfigError, PoseNetError
from ros2_posenet.util.output import Output

_UNMARKED = Marks(points=[MarkedPoint(id=0, name='origin')])


@dataclass(frozen=True, eq=False)
class _Clicked:
    """The origin's clicks in the frames that the model locates, as a scene of their own."""

    frames: list[int]
    scene: Scene
    pixels: Pixels  # By the place of their frame in `frames`.
    point: ClickedPoint | None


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

        clicked = self._clicked(marks, frame)
        assert clicked
        shown = clicked.frames.index(frame)
        range_m = float(norm(view.camera_from_valve.xyz))
        seen = sightings.sighting(clicked.scene, clicked.pixels, clicked.point, shown, range_m)
        errors_px = {clicked.frames[place]: error for place, error in seen.errors_px.items()}
        lines = sightings.axes(clicked.scene, move, shown)
        if _moves(move):
            saved = sightings.axes(clicked.scene, Pose.identity(), shown)
            lines = [*(Line(line.pixels, 'before') for line in saved), *lines]
        return replace(review, points={0: replace(seen, errors_px=errors_px)}, lines=lines)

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

    def _clicked(self, marks: Marks, shown: int | None = None) -> _Clicked | None:
        """Bring the clicks into one camera, that of the frame shown. Segments may differ in it."""
        given = marks.points[0].pixels if marks.points else {}
        wanted = dict.fromkeys(given if shown is None else [shown, *given])
        views = {n: view for n in wanted if isinstance(view := self._views.view(n), View)}
        if not views:
            return None
        camera = next(iter(views.values())).camera
        pixels = {
            place: camera.project(view.camera.unproject(np.array([given[frame]])))[0]
            for place, (frame, view) in enumerate(views.items())
            if frame in given
        }
        scene = scene_of(list(views.values()), camera)
        return _Clicked(list(views), scene, pixels, triangulate_point(scene, pixels))

    def _move(self, marks: Marks, form: Form) -> tuple[Pose, float]:
        """Return the new frame in the saved one, and the sigma of its origin along each axis."""
        shift = form.vector(METRES, _or_zero(marks.shift), 'shift', 'The shift')
        turn = form.vector(DEGREES, _or_zero(marks.turn), 'turn', 'The turn')
        form.require_sound()
        clicked = any(point.pixels for point in marks.points)
        origin, sigma_m = _triangulated(self._clicked(marks)) if clicked else (np.zeros(3), 0.0)
        move = Transform(xyz=(origin + shift).tolist(), rpy_deg=turn).pose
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


def _or_zero(texts: tuple[str, ...]) -> list[str]:
    return [text.strip() or '0' for text in texts]


def _moves(move: Pose) -> bool:
    return bool(move.minus(Pose.identity()).any())


def _triangulated(clicked: _Clicked | None) -> tuple[Array, float]:
    if not (clicked and clicked.point):
        raise ConfigError('Click the origin in two frames that have a pose, or remove the click.')
    scene = clicked.scene
    if fault := sightings.misclick(scene, clicked.point):
        raise ConfigError(fault.text)
    jacobian = Clicks.of(scene, [clicked.pixels]).reproject(clicked.point.position[None])[1]
    stated_px = MARKING.click_sigma_px * scene.camera.working_reduction
    sigma_px = max(stated_px, sightings.rms_px(clicked.point))
    with np.errstate(divide='ignore'):
        error_m = sigma_px * norm(1 / np.linalg.svdvals(jacobian.reshape(-1, 3)))
    if error_m > MARKING.max_origin_error_m:
        raise ConfigError(
            f'Clicks from only {clicked.point.parallax_deg:.1f}° apart leave the origin too '
            'doubtful. Click it from further to the side, or from nearer.'
        )
    return clicked.point.position, float(error_m / np.sqrt(3))


def _placement(rig: Rig) -> str:
    """Return the part of a rig file that fixes the valve frame."""
    keys = {'template_from_valve', 'survey'}
    if not (content := rig.model_dump(mode='json', include=keys, exclude_defaults=True)):
        return ''
    yaml = YAML(typ='safe', pure=True)
    yaml.dump(content, text := io.StringIO())
    return text.getvalue()

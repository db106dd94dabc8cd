"""Marking a survey: points and distances for a rig file, checked as label_bags checks them."""

from dataclasses import dataclass, field, replace
from typing import NoReturn

from ros2_posenet.config.survey import DEFAULT_SURVEY
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.labelling.survey.checks import MIN_POINTS, check_survey
from ros2_posenet.labelling.survey.clicks import ClickedPoint, triangulate_point
from ros2_posenet.labelling.survey.place import place
from ros2_posenet.labelling.survey.placement import Placement
from ros2_posenet.localization.limits import Limits
from ros2_posenet.marking import sightings
from ros2_posenet.marking.marks import Job, MarkedPoint, Marks, Receipt, Remark, Review
from ros2_posenet.marking.reconstruction import Reconstruction
from ros2_posenet.marking.survey_file import SurveyFile
from ros2_posenet.marking.typed_numbers import Form
from ros2_posenet.sensors.survey import Survey
from ros2_posenet.util.arrays import norm
from ros2_posenet.util.errors import PoseNetError

_BEGIN = Remark(
    f'Mark {MIN_POINTS} points or more, each in two frames or more. Then type their places, or '
    'a distance between two of them.'
)
_WAITING = Remark('The survey is checked once the frames are located.')
_LIMITS = Limits()
_TOO_LOOSE = (
    f'By default a pose must be within {1e3 * _LIMITS.max_error_m:g} mm and '
    f'{_LIMITS.max_error_deg:g}°. Spread the points wider, and click them from further apart.'
)
_NOT_LOCATED = 'This frame was not located, so clicks in it do not count.'


@dataclass(frozen=True, eq=False)
class _Fit:
    """All that holds for every frame."""

    marks: Marks
    scene: Scene | None
    review: Review
    points: dict[int, ClickedPoint | None] = field(default_factory=dict)
    map_from_valve: Pose | None = None


class SurveySession:
    editor = 'survey'

    def __init__(self, file: SurveyFile, reconstruction: Reconstruction) -> None:
        self.target = str(file.path)
        self.saved = file.marks
        self._file = file
        self._reconstruction = reconstruction
        self._last: _Fit | None = None

    def job(self) -> Job:
        return self._reconstruction.job

    def restart(self, marks: Marks) -> None:
        survey = self._file.survey(marks, Form())
        self._reconstruction.start(self._file.rig.model_copy(update={'survey': survey}))

    def reload(self, first_id: int) -> None:
        self._file.load(first_id)
        self.saved = self._file.marks

    def review(self, marks: Marks, frame: int) -> Review:
        fit = self._fit(marks)
        if not (scene := fit.scene):
            return fit.review
        points = {
            point.id: sightings.sighting(scene, point.pixels, fit.points[point.id], frame)
            for point in marks.points
        }
        if not scene.camera_from_map[frame].valid:
            return replace(fit.review, points=points, frame_note=_NOT_LOCATED)
        lines = sightings.axes(scene, fit.map_from_valve, frame) if fit.map_from_valve else []
        return replace(fit.review, points=points, lines=lines)

    def save(self, marks: Marks) -> Receipt:
        """An unfinished survey is saved too, so that no work is lost."""
        self._file.save(marks)
        self.saved = marks
        if self._fit(marks).review.verdict.tone == 'bad':
            return Receipt(Remark(f'Saved {self.target}, but label_bags will refuse it as it is.'))
        return Receipt(Remark(f'Saved {self.target}.', 'good'))

    def _fit(self, marks: Marks) -> _Fit:
        scene = self._reconstruction.scene
        if not (self._last and self._last.marks == marks and self._last.scene is scene):
            self._last = self._fit_anew(marks, scene)
        return self._last

    def _fit_anew(self, marks: Marks, scene: Scene | None) -> _Fit:
        points = {each.id: triangulate_point(scene, each.pixels) for each in marks.points if scene}
        form = Form()
        remarks = {}
        map_from_valve = None
        try:
            survey = self._file.survey(marks, form)
            form.require_sound()
            verdict, placement = _judge(survey, scene)
            if placement:
                remarks = _residuals(marks, survey, placement)
                map_from_valve = placement.valve_from_map.inverse().pose
        except PoseNetError as error:
            verdict = Remark(str(error), 'bad')
        for point in marks.points:
            if scene and (fault := _fault_of(scene, point, points[point.id])):
                remarks[point.id] = fault
        return _Fit(marks, scene, Review(verdict, remarks, form.faults), points, map_from_valve)


def _no_pictures(frame: int) -> NoReturn:
    raise AssertionError('Only a tag and a mesh need pictures.')


def _judge(survey: Survey, scene: Scene | None) -> tuple[Remark, Placement | None]:
    """A tag or a mesh takes too long to fit after every click, and is left to label_bags."""
    measured = sum(point.xyz is not None for point in survey.points)
    if not (survey.tag or survey.mesh or survey.distances or measured >= MIN_POINTS):
        return _BEGIN, None
    if not scene:
        return _WAITING, None
    if survey.tag or (survey.mesh and measured < MIN_POINTS):
        if survey.tag:
            check_survey(
                survey, len(scene.camera_from_map), (scene.camera.width, scene.camera.height)
            )
        kind = 'tag' if survey.tag else 'mesh'
        return Remark(f"label_bags fits this survey's {kind}. It needs no points."), None
    placement = place(survey.model_copy(update={'mesh': None}), scene, _no_pictures)
    pose = placement.typical_pose(scene)
    metres, degrees = placement.expected_error(pose)
    summary = (
        f'Placed by {placement.source}, to about {1e3 * metres:.1f} mm and {degrees:.2f}°. '
        f'The camera was typically {norm(pose.apply(placement.centre)):.2f}\xa0m away.'
    )
    if metres < _LIMITS.max_error_m and degrees < _LIMITS.max_error_deg:
        return Remark('\n'.join([summary, *placement.notes]), 'good'), placement
    return Remark('\n'.join([summary, _TOO_LOOSE, *placement.notes]), 'weak'), placement


def _residuals(marks: Marks, survey: Survey, placement: Placement) -> dict[int, Remark]:
    id_of = {name: point.id for name, point in zip(survey.names, marks.points, strict=True)}
    remarks = {}
    for point in placement.points:
        found = 'Found at {:z.1f}, {:z.1f}, {:z.1f} mm'.format(*1e3 * point.found)
        off = '' if point.error_m is None else f': {1e3 * point.error_m:.1f} mm from its place'
        remarks[id_of[point.name]] = Remark(f'{found}{off}.')
    for mark, distance in zip(marks.distances, placement.distances, strict=True):
        off_mm = 1e3 * (distance.found_m - distance.measured_m)
        remarks[mark.id] = Remark(f'Found {1e3 * distance.found_m:.1f} mm ({off_mm:+z.1f}).')
    return remarks


def _fault_of(scene: Scene, mark: MarkedPoint, point: ClickedPoint | None) -> Remark | None:
    if point is None:
        return Remark('Click it in two located frames or more.') if mark.pixels else None
    if fault := sightings.misclick(scene, point):
        return fault
    if point.parallax_deg < DEFAULT_SURVEY.fit.min_parallax_deg:
        return Remark('These frames are too alike. Click it from another side too.', 'bad')
    return None

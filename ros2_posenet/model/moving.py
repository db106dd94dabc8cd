"""Gives a finished model another valve frame. Its networks stay as they are."""

from dataclasses import replace

import numpy as np

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.model.edge_map import EdgeMap
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.model.uncertainty import Uncertainty
from ros2_posenet.model.valve_map import Region, ValveMap
from ros2_posenet.model.valve_model import MAP, Model, Move
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.sensors.survey import Survey, SurveyPoint
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.settings import validate


def moved_model(model: Model, old_from_new: Pose, sigma_m: float = 0.0) -> Model:
    """Return the model that gives camera_from_valve @ old_from_new for every image.

    `sigma_m` is how well the new origin was found, along each axis.
    """
    card = model.card
    new_from_old = old_from_new.inverse()

    def widened(uncertainty: Uncertainty) -> Uncertainty:
        metres, radians = uncertainty.valve
        valve = float(np.hypot(metres, sigma_m)), radians
        return uncertainty.in_frame(new_from_old).model_copy(update={'valve': valve})

    move = card.move or Move(rig_before=card.rig)
    changes: dict[str, object] = {
        'rig': moved_rig(card.rig, old_from_new),
        'uncertainty': widened(card.uncertainty),
        'raw_uncertainty': card.raw_uncertainty and widened(card.raw_uncertainty),
        'noise_model_origin': _typed(new_from_old.apply(card.noise_model_origin)),
        'move': Move(
            rig_before=move.rig_before,
            before_from_valve=Transform.of(move.before_from_valve.pose @ old_from_new),
        ),
    }
    if card.family.regresses_pose:
        changes['network_from_valve'] = Transform.of(card.network_from_valve.pose @ old_from_new)
    files = dict(model.files)
    if MAP in files:
        files[MAP] = moved_map(model.read_map(), new_from_old).pack()
    return Model(card.model_copy(update=changes), files)


def moved_map(valve_map: ValveMap, new_from_old: Pose) -> ValveMap:
    place = new_from_old.apply
    turn = new_from_old.rotate
    old = valve_map.features
    features: PatchMap | EdgeMap
    if isinstance(old, EdgeMap):
        features = EdgeMap(place(old.viewpoints), place(old.edge_points), turn(old.tangents))
    else:
        features = replace(
            old,
            points=place(old.points),
            seen_from=place(old.seen_from),
            ray_steps=turn(old.ray_steps),
            normals=turn(old.normals),
        )
    region = Region(place(valve_map.region.centre), valve_map.region.radius_m)
    return ValveMap(place(valve_map.landmarks), features, region)


def moved_rig(rig: Rig, old_from_new: Pose) -> Rig:
    """Return the rig with which label_bags gives labels in the new frame."""
    content = dict(rig)
    if rig.mocap:
        content['template_from_valve'] = Transform.of(rig.template_from_valve.pose @ old_from_new)
    if rig.survey:
        content['survey'] = _moved_survey(rig.survey, old_from_new.inverse())
    given = {key: value for key, value in content.items() if value is not None}
    return validate(Rig, given, "The model's rig, once moved")


def _moved_survey(survey: Survey, new_from_old: Pose) -> Survey:
    def moved_point(point: SurveyPoint, xyz: tuple[float, float, float] | None) -> SurveyPoint:
        return point.model_copy(update={'xyz': xyz and _typed(new_from_old.apply(xyz))})

    def moved_pose[T: Transform](given: T | None) -> T | None:
        return given and given.model_copy(update=dict(Transform.of(new_from_old @ given.pose)))

    places = [point.xyz for point in survey.points]
    if not (survey.tag or survey.mesh or any(places)) and survey.points:
        origin = (survey.axes and survey.axes.origin) or survey.names[0]
        places[survey.names.index(origin)] = (0, 0, 0)  # As a survey by distances takes it.
    changes = {
        'points': tuple(map(moved_point, survey.points, places, strict=True)),
        'tag': moved_pose(survey.tag),
        'mesh': moved_pose(survey.mesh),
        # Squaring would take back a small tilt.
        'square_to_panel': survey.square_to_panel and np.allclose(new_from_old.rotation[0, 1:], 0),
    }
    return survey.model_copy(update=changes)


def _typed(xyz: Array) -> tuple[float, ...]:
    return tuple((xyz.round(7) + 0.0).tolist())

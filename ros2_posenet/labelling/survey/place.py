"""From a survey and a reconstruction to a placement."""

from collections.abc import Callable
from dataclasses import replace

from ros2_posenet.config.survey import DEFAULT_SURVEY, SurveyConfig
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.labelling.survey.centre import filmed_centre
from ros2_posenet.labelling.survey.checks import check_survey
from ros2_posenet.labelling.survey.mesh import place_by_mesh
from ros2_posenet.labelling.survey.placement import Placement
from ros2_posenet.labelling.survey.points import place_by_points
from ros2_posenet.labelling.survey.squaring import squared_to_panel
from ros2_posenet.labelling.survey.tag import place_by_tag
from ros2_posenet.sensors.survey import Survey
from ros2_posenet.util.arrays import Array


def place(
    survey: Survey,
    scene: Scene,
    grey: Callable[[int], Array],
    config: SurveyConfig = DEFAULT_SURVEY,
) -> Placement:
    """Raise a PoseNetError that names the cause, where the survey is wrong or fixes too little.

    `grey` gives a frame at the working resolution. Only a tag and a mesh need it.
    """
    size = scene.camera.width, scene.camera.height
    check_survey(survey, len(scene.camera_from_map), size, config)
    if survey.tag:
        placement = place_by_tag(survey, scene, grey, config)
    elif survey.mesh:
        placement = place_by_mesh(survey, scene, grey, config)
    else:
        placement = place_by_points(survey, scene, config)
    if survey.square_to_panel and not survey.mesh:
        placement = squared_to_panel(placement, scene, config)
    valve_from_map = placement.valve_from_map
    labels = valve_from_map.of_cameras(scene.camera_from_map[scene.located])
    points = valve_from_map.of_points(scene.points)
    centre = filmed_centre(placement.centre, labels, points, config.centre)
    notes = list(placement.notes)
    # The rows of a label's rotation are the camera's axes in the valve frame.
    _, down, forward = labels.rotation.mean(0)
    if forward[0] < -config.spread.usual_cosine:
        notes.append('The camera looks along -x, though x should go into the panel.')
    elif forward[0] > config.spread.usual_cosine and down[2] < -config.spread.usual_cosine:
        notes.append('The camera is upside down in the valve frame, whose z should point down.')
    return replace(placement, centre=centre, notes=notes)

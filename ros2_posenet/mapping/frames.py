"""The labelled frames of several sets as one list, and as the input of mapping."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import trimesh

from ros2_posenet.data.labelled_set import LabelledSet, Segment
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.twists import twists_of
from ros2_posenet.mapping.stage import MappingInput
from ros2_posenet.mapping.surveys import Surveys
from ros2_posenet.mapping.views import Views
from ros2_posenet.model.valve_model import Span
from ros2_posenet.sensors.images import to_grey
from ros2_posenet.sensors.surveyed import Sheet
from ros2_posenet.util.arrays import Array, runs
from ros2_posenet.util.errors import DataError

MIN_FRAMES = 30
_BETWEEN_SEGMENTS_S = 1e3  # So that no frames of two segments count as neighbours.


def _twists(data: LabelledSet, numbers: Array) -> Array:
    time_s = (data.capture_ns[numbers] - data.capture_ns[0]) / 1e9
    return twists_of(data.camera_from_valve[numbers], time_s)


@dataclass(frozen=True, eq=False)
class Frames:
    sources: Sequence[tuple[LabelledSet, Segment]]
    source: Array  # For each frame: which of those, its number in that set, and so on.
    number: Array
    stamp_ns: Array
    camera_from_valve: Pose
    twists: Array  # As geometry.shutter defines them.

    @staticmethod
    def of(sets: Sequence[LabelledSet]) -> Frames:
        sources = [(data, segment) for data in sets for segment in data.segments]
        numbers = [
            segment.start
            + np.flatnonzero(data.camera_from_valve.valid[segment.start : segment.stop])
            for data, segment in sources
        ]
        if (count := sum(map(len, numbers))) < MIN_FRAMES:
            raise DataError(
                f'Training needs at least {MIN_FRAMES} labelled frames, and was given {count}. '
                'Label with a survey or with motion capture in the rig file, record for longer, '
                'and see in the labelling report why frames were rejected.'
            )
        pairs = [(data, number) for (data, _), number in zip(sources, numbers, strict=True)]
        return Frames(
            sources,
            np.repeat(np.arange(len(sources)), [len(number) for number in numbers]),
            np.concatenate(numbers),
            np.concatenate([data.stamp_ns[number] for data, number in pairs]),
            Pose.stack([data.camera_from_valve[number] for data, number in pairs]),
            np.concatenate([_twists(data, number) for data, number in pairs]),
        )

    def __len__(self) -> int:
        return len(self.number)

    def __getitem__(self, index: Any) -> Frames:
        return Frames(
            self.sources,
            self.source[index],
            self.number[index],
            self.stamp_ns[index],
            self.camera_from_valve[index],
            self.twists[index],
        )

    @property
    def main_segment(self) -> Segment:
        """The segment with the most filmed frames, whose calibration the model carries."""
        _, segment = self.sources[int(np.bincount(self.mappable().source).argmax())]
        return segment

    @property
    def label_bias(self) -> tuple[float, float]:
        """The largest of the segments' sigmas of the camera's mount."""
        segments = [self.sources[source][1] for source in np.unique(self.source)]
        metres, radians = np.max([segment.label_bias for segment in segments], 0).tolist()
        return metres, radians

    @cached_property
    def filmed(self) -> Array:
        """Tell which frames show the real looks of the valve, unlike those of a mesh."""
        return np.array([not segment.rig.rendered_from for _, segment in self.sources])[self.source]

    def mappable(self) -> Frames:
        """Return the filmed frames, or all if they were all rendered from a mesh."""
        return self[self.filmed] if self.filmed.any() else self

    def mapping_input(self, held_out: Frames, wheel_radius_m: float) -> MappingInput:
        frames = self.mappable()
        filmed = frames.filmed.any()
        return MappingInput(
            frames.views(),
            (held_out[held_out.filmed] if filmed else held_out).views(),
            frames.label_bias,
            wheel_radius_m,
            None if filmed else self._mesh(),
            frames._surveys(),
        )

    def _surveys(self) -> Surveys | None:
        used, of_frame = np.unique(self.source, return_inverse=True)
        sources = [self.sources[source] for source in used]
        names = {segment.survey: str(data.path) for data, segment in sources}
        if not any(names):
            return None
        numbers = np.array([list(names).index(segment.survey) for _, segment in sources])
        return Surveys(list(names), list(names.values()), numbers[of_frame])

    @cached_property
    def _centre(self) -> Array:
        """It is the same for any part of the frames. Without a survey it is the origin."""
        surveyed = [segment for _, segment in self.sources if segment.survey]
        longest = max(surveyed, key=lambda segment: segment.stop - segment.start, default=None)
        return np.array(longest.survey.centre) if longest and longest.survey else np.zeros(3)

    def unmapped(self, index: int) -> tuple[Sheet, ...]:
        """Return what this frame shows that may be gone on the next dive."""
        survey = self.sources[self.source[index]][1].survey
        return survey.unmapped if survey else ()

    def _mesh(self) -> trimesh.Trimesh:
        first, *others = (data.mesh() for data, _ in self.sources)
        assert first
        if any(other and not np.array_equal(other[0], first[0]) for other in others):
            raise DataError('These sets show different meshes. Train a model for each.')
        return trimesh.Trimesh(*first)

    @cached_property
    def _cameras(self) -> list[Camera]:
        return [segment.camera.working() for _, segment in self.sources]

    def camera(self, index: int) -> Camera:
        return self._cameras[self.source[index]]

    def picture(self, index: int) -> Array:
        """Return BGR at the working resolution, which `camera` describes."""
        data, segment = self.sources[self.source[index]]
        return data.picture(self.number[index], segment.camera)

    def views(self) -> Views:
        step_s = np.zeros(len(self))
        step_s[1:] = np.abs(np.diff(self.stamp_ns)) / 1e9
        step_s[1:] += _BETWEEN_SEGMENTS_S * np.diff(self.source)
        return Views(
            lambda index: to_grey(self.picture(index)),
            [self._cameras[source] for source in self.source],
            self.camera_from_valve,
            step_s.cumsum(),
            self.twists,
            self.picture,
            self._centre,
        )

    def spans(self, chosen: Array) -> list[Span]:
        """Return the stretches of time that the chosen frames cover."""
        spans = []
        for source, (data, _) in enumerate(self.sources):
            for start, stop in runs(chosen & (self.source == source)):
                stamps = self.stamp_ns[start:stop]
                checksum = data.frame(self.number[start + stamps.argmin()]).checksum()
                first = int(stamps.min())
                last = int(stamps.max())
                spans.append(Span(first_ns=first, last_ns=last, first_checksum=checksum))
        return spans

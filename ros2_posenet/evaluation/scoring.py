"""Scores answers against the truth, and writes the files of an evaluation."""

import json
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.data.tum import read_tum, write_tum
from ros2_posenet.evaluation.label_noise import label_covariances
from ros2_posenet.evaluation.metrics import Score
from ros2_posenet.evaluation.verdict import judge_covariance
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.localization.answers import Answers
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import DataError

_SAME_STAMP_S = 0.002


def _recordings_overlap(data: LabelledSet) -> bool:
    recording = data.recording
    stamps = (data.stamp_ns[recording == number] for number in np.unique(recording))
    spans = sorted((each.min(), each.max()) for each in stamps)
    return any(later[0] < earlier[1] for earlier, later in pairwise(spans))


def read_truth(path: Path, data: LabelledSet) -> Pose:
    """Return the pose that a TUM file gives for each frame, by the image's own stamp."""
    if _recordings_overlap(data):
        raise DataError(
            f'The recordings in {data.path} share their stamps, as videos do, so {path} cannot '
            'tell them apart. Label each into a set of its own.'
        )
    truth = read_tum(path).nearest(data.stamp_ns, _SAME_STAMP_S)
    if not truth.valid.any():
        raise DataError(
            f'No stamp in {path} is that of a frame in {data.path}. Give the truth of the same '
            "dive, with each image's own stamp in seconds."
        )
    return truth


@dataclass(frozen=True, eq=False)
class Evaluation:
    data: LabelledSet
    answers: dict[str, Answers]
    truth: Pose
    truth_name: str
    trained_on: Array  # Frames that a model has seen.
    titles: dict[str, str] = field(default_factory=dict)  # Where a method's name says too little.
    truth_is_labels: bool = False  # Any other truth is taken as exact.

    @property
    def titled(self) -> dict[str, dict[str, Any]]:
        return {self.titles.get(name, name): each for name, each in self.summaries.items()}

    @cached_property
    def scored(self) -> Array:
        """Frames with a true pose that played no part in training, if there are any such."""
        unseen = self.truth.valid & ~self.trained_on
        return unseen if unseen.any() else self.truth.valid

    @cached_property
    def truth_covariance(self) -> Array | None:
        """(N, 6, 6) for the scored frames: zero for exact truth, and None where it is unknown."""
        if not self.truth_is_labels:
            return np.zeros((self.scored.sum(), 6, 6))
        covariances = label_covariances(self.data)
        return None if covariances is None else covariances[self.scored]

    @cached_property
    def scored_truth(self) -> Pose:
        return self.truth[self.scored]

    @cached_property
    def scores(self) -> dict[str, Score]:
        """Each method in the scored frames, with the truth's covariance added to its own."""
        scores = {}
        for name, answers in self.answers.items():
            covariance = answers.covariance[self.scored]
            if self.truth_covariance is not None:
                covariance = covariance + self.truth_covariance
            scores[name] = Score(answers.poses[self.scored], self.scored_truth, covariance)
        return scores

    @cached_property
    def summaries(self) -> dict[str, dict[str, Any]]:
        return {name: self._summary(name) for name in self.answers}

    def _summary(self, name: str) -> dict[str, Any]:
        answers = self.answers[name]
        score = self.scores[name]
        found = score.estimate.valid
        claimed = answers.covariance[self.scored][found]
        of_truth = None if self.truth_covariance is None else self.truth_covariance[found]
        reasons = np.array(answers.reasons, object)[self.scored]
        return score.summary() | {
            'covariance': judge_covariance(score.deltas[found], claimed, of_truth),
            'misses': dict(Counter(filter(None, reasons))),
        }

    @property
    def verdicts(self) -> list[str]:
        return [f'{title}: {summary["covariance"]}' for title, summary in self.titled.items()]

    @property
    def caveats(self) -> list[str]:
        if not self.scored.any():
            return ['No frame has a true pose, so nothing is scored.']
        if self.trained_on[self.scored].any():
            return ['The model was trained on these very frames. Score it on another dive.']
        if seen := int(self.trained_on.sum()):
            return [f'{seen} frames that the model was trained on are left out of the scores.']
        return []

    def write_tables(self, folder: Path) -> None:
        """Write metrics.json, and a TUM file for each method."""
        about = {'truth': self.truth_name, 'caveats': self.caveats, 'titles': self.titles}
        (folder / 'metrics.json').write_text(json.dumps(about | self.summaries, indent=1) + '\n')
        for name, answers in self.answers.items():
            write_tum(folder / f'{name}.tum', Trajectory(self.data.stamp_ns, answers.poses))

"""The steps of train_posenet: map, train, export, check."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.geometry.pose import FORWARD_FROM_OPTICAL
from ros2_posenet.mapping.frames import Frames
from ros2_posenet.mapping.landmarks import COUNT
from ros2_posenet.mapping.stage import Valve, as_map, frames_to_check, survey_valve
from ros2_posenet.mapping.uncertainty_fit import fit_to_labels
from ros2_posenet.model.architectures import FAMILIES
from ros2_posenet.model.uncertainty import Uncertainty
from ros2_posenet.model.valve_model import LEARNED_NOISE, MAP, Model, ModelCard
from ros2_posenet_training.runner.loop import Recipe, fit
from ros2_posenet_training.runner.run import Run
from ros2_posenet_training.settings import TrainSettings
from ros2_posenet_training.vision import fine_tuning
from ros2_posenet_training.vision.export import Check, add_int8, export
from ros2_posenet_training.vision.landmark_net import LandmarkNet
from ros2_posenet_training.vision.posenet import BETA, PoseNet
from ros2_posenet_training.vision.samples import LandmarkSamples, PoseSamples
from ros2_posenet_training.vision.splits import split

log = logging.getLogger('ros2_posenet')
RECIPES = {
    'landmarks': Recipe(8, 32, learning_rate=3e-3, weight_decay=0.02, one_cycle=True),
    'resnet': Recipe(16, 32, learning_rate=1e-3, weight_decay=0.02, one_cycle=True),
    # The thesis's table 4.1. Without weight decay, AdamW is Adam.
    'googlenet': Recipe(10, 10, learning_rate=1e-4, weight_decay=0.0, one_cycle=False),
}


def train_vision(
    run: Run, sets: Sequence[LabelledSet], settings: TrainSettings, start: Model | None
) -> Model:
    """`start` is the model to fine-tune."""
    frames = Frames.of(sets)
    chosen, held_out = split(frames, settings)
    segment = frames.main_segment
    card = ModelCard(
        architecture=settings.arch,
        camera=segment.camera,
        view=FAMILIES[settings.arch].view(segment.camera),
        rig=segment.rig,
        trained_on=frames.spans(chosen),
        training=settings.model_dump(mode='json'),
    )
    card = fine_tuning.inherit(card, start) if start else card
    log.info(
        f'Training {settings.arch} on {chosen.sum()} frames, on the {run.fabric.device.type}; '
        f'{held_out.sum()} are held out.'
    )
    job = _Job(run, settings, start, card, frames[chosen], frames[held_out])
    if not card.family.regresses_pose:
        model = job.landmarks()
    else:
        trials = {beta: job.posenet(beta) for beta in settings.beta or [BETA[settings.arch]]}
        beta, (model, _) = min(trials.items(), key=lambda trial: math.prod(trial[1][1].medians))
        if len(trials) > 1:
            log.info(f'Keeping beta {beta:g}: its two errors have the least product.')
    if start and LEARNED_NOISE in start.files:
        log.info('The fusion network was fitted to the old model. Run train_fusion on this one.')
    return model


def _mapped(model: Model, valve: Valve) -> Model:
    card = model.card.model_copy(update={'uncertainty': valve.uncertainty})
    return Model(card, model.files | {MAP: as_map(valve.landmarks, valve.refining).pack()})


@dataclass(frozen=True)
class _Job:
    run: Run
    settings: TrainSettings
    start: Model | None
    card: ModelCard
    training: Frames
    held_out: Frames

    @property
    def _checking(self) -> Frames:
        return frames_to_check(self.training, self.held_out)

    @property
    def _checked(self) -> str:
        return 'Held-out frames' if self._checking is self.held_out else 'Training frames'

    def _fit(self, name: str, network: Any, samples: Any, **facts: object) -> ModelCard:
        """`samples` makes the samples of some frames. Return the card with what was done."""
        recipe = RECIPES[self.settings.arch]
        if self.start:
            recipe = replace(recipe, learning_rate=recipe.learning_rate * fine_tuning.RATE_SHARE)
        held_out = samples(self.held_out) if self.held_out else None
        tally = fit(
            self.run, name, network, samples(self.training), self.settings, recipe, held_out
        )
        facts |= {'steps_taken': tally.steps, 'samples': tally.samples}
        return self.card.model_copy(update={'training': self.card.training | facts})

    def _survey(self) -> Valve:
        return self.run.once(
            'map', lambda: survey_valve(self.training, self.held_out, self.settings, self.start)
        )

    def landmarks(self) -> Model:
        settings = self.settings
        start = self.start
        LandmarkNet(COUNT, settings)  # So that missing weights fail before the map is made.
        valve = self._survey()
        torch.manual_seed(settings.seed)
        network = LandmarkNet(len(valve.landmarks), settings)
        if start:
            fine_tuning.load_network(network, start, () if valve.inherited else LandmarkNet.HEADS)

        def samples(frames: Frames) -> LandmarkSamples:
            return LandmarkSamples(frames, self.card.view, settings.seed, valve.landmarks)

        card = self._fit('landmarks', network, samples)

        def finish() -> Model:
            model = export(network, _mapped(Model(card, {}), valve), self._checking)
            model, check = add_int8(model, samples(self.training), self._checking, settings.limits)
            check.tell(self._checked)
            return model

        return self.run.once('model', finish)

    def posenet(self, beta: float) -> tuple[Model, Check]:
        """Return the model, and the check of the network's own answers."""
        settings = self.settings
        name = f'beta {beta:g}'
        torch.manual_seed(settings.seed)
        poses = FORWARD_FROM_OPTICAL @ self.training.camera_from_valve
        mean = np.r_[poses.xyz.mean(0), Rotation.from_matrix(poses.rotation).mean().as_quat()]
        network = PoseNet(torch.tensor(mean, dtype=torch.float32), settings, beta)
        if self.start:
            fine_tuning.load_network(network, self.start, ())
        valve = self._survey()  # After the network, so that missing weights fail at once.

        def samples(frames: Frames) -> PoseSamples:
            return PoseSamples(frames, self.card.view, settings.seed, settings.arch == 'resnet')

        card = self._fit(name, network, samples, chosen_beta=beta)

        def finish() -> tuple[Model, Check]:
            claimed = {'uncertainty': Uncertainty(scale=(1, 1), valve=(0, 0))}
            model = export(network, Model(card.model_copy(update=claimed), {}), self._checking)
            raw = Check.of(model, self._checking, settings.limits)
            raw.tell(f'Beta {beta:g}. {self._checked}, by the network alone')
            fitted = {'raw_uncertainty': fit_to_labels(raw.answers, raw.labels)}
            model = _mapped(Model(card.model_copy(update=fitted), model.files), valve)
            checked = Check.of(model, self._checking, settings.limits)
            checked.tell(f'Beta {beta:g}. {self._checked}, with the map')
            return model, raw

        return self.run.once(f'{name} model', finish)

"""The steps of train_posenet: map, train, export, check."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ros2_posenet.config.mapping import DEFAULT_MAPPING, MappingConfig
from ros2_posenet.config.model import ModelConfig
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.geometry.pose import FORWARD_FROM_OPTICAL
from ros2_posenet.labelling.unchecked_lens import require_sound_lenses
from ros2_posenet.mapping.frames import Frames
from ros2_posenet.mapping.map_file import CalibratedMap
from ros2_posenet.mapping.stage import frames_to_check, map_valve
from ros2_posenet.mapping.uncertainty_fit import fit_to_labels
from ros2_posenet.model.architectures import FAMILIES, Architecture
from ros2_posenet.model.uncertainty import Uncertainty
from ros2_posenet.model.valve_model import LEARNED_NOISE, MAP, Model, ModelCard
from ros2_posenet_training.runner.loop import Recipe, fit
from ros2_posenet_training.runner.run import Run
from ros2_posenet_training.settings import TrainSettings
from ros2_posenet_training.vision import fine_tuning
from ros2_posenet_training.vision.export import Check, add_int8, export
from ros2_posenet_training.vision.landmark_net import LandmarkNet
from ros2_posenet_training.vision.posenet import VARIANTS, PoseNet
from ros2_posenet_training.vision.samples import LandmarkSamples, PoseSamples
from ros2_posenet_training.vision.splits import split

log = logging.getLogger('ros2_posenet')
RECIPES: dict[Architecture, Recipe] = {
    'landmarks': Recipe(
        batch=8, gpu_batch=32, learning_rate=3e-3, weight_decay=0.02, one_cycle=True
    ),
    'resnet': Recipe(batch=16, gpu_batch=32, learning_rate=1e-3, weight_decay=0.02, one_cycle=True),
    # The thesis's table 4.1. Without weight decay, AdamW is Adam.
    'googlenet': Recipe(
        batch=10, gpu_batch=10, learning_rate=1e-4, weight_decay=0.0, one_cycle=False
    ),
}


def train_vision(
    run: Run,
    sets: Sequence[LabelledSet],
    settings: TrainSettings,
    start: Model | None,
    mapping: MappingConfig = DEFAULT_MAPPING,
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
        config=ModelConfig(mapping=mapping),
    )
    card = fine_tuning.inherit(card, start) if start else card
    log.info(
        f'Training {settings.arch} on {chosen.sum()} frames, on the {run.fabric.device.type}; '
        f'{held_out.sum()} are held out.'
    )
    job = _Job(run, settings, start, card, frames[chosen], frames[held_out])
    model = job.best_posenet() if card.family.regresses_pose else job.landmark_detector()
    if start and LEARNED_NOISE in start.files:
        log.info(
            'The learned noise model was fitted to the old model. Run train_fusion on this one.'
        )
    return model


def _with_map(model: Model, calibrated: CalibratedMap) -> Model:
    config = model.card.config.model_copy(update={'mapping': calibrated.config})
    card = model.card.model_copy(update={'uncertainty': calibrated.uncertainty, 'config': config})
    return Model(card, model.files | {MAP: calibrated.valve_map.pack()})


@dataclass(frozen=True)
class _BetaTrial:
    beta: float
    model: Model
    raw: Check  # Of the network's own answers.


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
        return frames_to_check(self.training, self.held_out, self.card.config.mapping)

    @property
    def _checked(self) -> str:
        return 'Held-out frames' if self._checking is self.held_out else 'Training frames'

    def _fit(
        self, name: str, network: Any, samples: Callable[[Frames], Any], **facts: object
    ) -> ModelCard:
        """`samples` makes the samples of some frames. Return the card with what was done."""
        recipe = RECIPES[self.settings.arch]
        if self.start:
            recipe = replace(recipe, learning_rate=recipe.learning_rate * fine_tuning.RATE_SHARE)
        held_out = samples(self.held_out) if self.held_out else None
        progress = fit(
            self.run, name, network, samples(self.training), self.settings, recipe, held_out
        )
        facts |= {'steps_taken': progress.steps, 'samples': progress.samples}
        return self.card.model_copy(update={'training': self.card.training | facts})

    @cached_property
    def _map(self) -> CalibratedMap:
        return self.run.first(self._make_or_load_map)

    def _make_or_load_map(self) -> CalibratedMap:
        """A resumed training finds the file in its workspace."""
        path = self.run.workspace.map_path
        config = self.card.config
        if not path.exists():
            frames = self.training.mappable()
            map_valve(
                self.training.mapping_input(self.held_out, self.settings.wheel_radius_m),
                path,
                config.mapping,
                localization=config.localization,
                limits=self.settings.limits,
                old=fine_tuning.old_map(self.start) if self.start else None,
                check=partial(require_sound_lenses, frames, config.mapping.adjustment),
            )
        return CalibratedMap.load(path)

    def landmark_detector(self) -> Model:
        settings = self.settings
        LandmarkNet(1, settings)  # So that missing weights fail before the map is made.
        calibrated = self._map
        landmarks = calibrated.valve_map.landmarks
        torch.manual_seed(settings.seed)
        network = LandmarkNet(len(landmarks), settings)
        if self.start:
            skipped = () if calibrated.inherited_landmarks else LandmarkNet.HEADS
            fine_tuning.load_network(network, self.start, skipped)

        def samples(frames: Frames) -> LandmarkSamples:
            return LandmarkSamples(frames, self.card.view, settings.seed, landmarks)

        card = self._fit(settings.arch, network, samples)

        def finish() -> Model:
            model = export(network, _with_map(Model(card, {}), calibrated), self._checking)
            model, check = add_int8(model, samples(self.training), self._checking, settings.limits)
            check.tell(self._checked)
            return model

        return self.run.once('model', finish)

    def best_posenet(self) -> Model:
        betas = self.settings.beta or [VARIANTS[self.settings.arch].beta]
        trials = [self._posenet(beta) for beta in dict.fromkeys(betas)]
        best = min(trials, key=lambda trial: math.prod(trial.raw.medians))
        if len(trials) > 1:
            log.info(f'Keeping beta {best.beta:g}: its two errors have the least product.')
        return best.model

    def _posenet(self, beta: float) -> _BetaTrial:
        settings = self.settings
        name = f'beta {beta:g}'
        torch.manual_seed(settings.seed)
        poses = FORWARD_FROM_OPTICAL @ self.training.camera_from_valve
        mean = np.r_[poses.xyz.mean(0), Rotation.from_matrix(poses.rotation).mean().as_quat()]
        network = PoseNet(torch.tensor(mean, dtype=torch.float32), settings, beta)
        if self.start:
            fine_tuning.load_network(network, self.start)
        calibrated = self._map  # After the network, so that missing weights fail at once.

        def samples(frames: Frames) -> PoseSamples:
            augmented = VARIANTS[settings.arch].augmented
            # A PoseNet that is fine-tuned after a move goes on in the frame that it has learned.
            poses = frames.camera_from_valve @ self.card.network_from_valve.pose.inverse()
            frames = replace(frames, camera_from_valve=poses)
            return PoseSamples(frames, self.card.view, settings.seed, augmented)

        card = self._fit(name, network, samples, chosen_beta=beta)

        def finish() -> _BetaTrial:
            claimed = {'uncertainty': Uncertainty(scale=(1, 1), valve=(0, 0))}
            model = export(network, Model(card.model_copy(update=claimed), {}), self._checking)
            raw = Check.of(model, self._checking, settings.limits)
            raw.tell(f'Beta {beta:g}. {self._checked}, by the network alone')
            config = card.config.mapping.uncertainty
            fitted = fit_to_labels(raw.answers, raw.labels, config.explained_share, config)
            fitted = fitted.model_copy(update={'survey': calibrated.uncertainty.survey})
            fitted_card = card.model_copy(update={'raw_uncertainty': fitted})
            model = _with_map(Model(fitted_card, model.files), calibrated)
            checked = Check.of(model, self._checking, settings.limits)
            checked.tell(f'Beta {beta:g}. {self._checked}, with the map')
            return _BetaTrial(beta, model, raw)

        return self.run.once(f'{name} model', finish)

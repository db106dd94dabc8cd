"""What a new model takes over from an old one of the same valve."""

import safetensors.torch
from torch import nn

from ros2_posenet.mapping.map_file import CalibratedMap
from ros2_posenet.model.valve_model import MAP, WEIGHTS, Model, ModelCard
from ros2_posenet.util.errors import ModelError

RATE_SHARE = 0.2  # Of the recipe's learning rate. More would forget the old viewpoints.


def inherit(card: ModelCard, start: Model) -> ModelCard:
    """The map is made anew, so its config is the only section that is not the old model's."""
    old = start.card
    if WEIGHTS not in start.files:
        raise ModelError(
            f'The model to fine-tune has no {WEIGHTS}. Give the whole folder, as trained.'
        )
    if old.architecture != card.architecture:
        raise ModelError(f'The model to fine-tune is a {old.architecture}. Give that as --arch.')
    inherited = {
        # A PoseNet has learned its view's focal length.
        'view': old.view if card.family.regresses_pose else card.view,
        'network_from_valve': old.network_from_valve,
        'trained_on': old.trained_on + card.trained_on,
        'config': old.config.model_copy(update={'mapping': card.config.mapping}),
    }
    return card.model_copy(update=inherited)


def old_map(start: Model) -> CalibratedMap | None:
    """A PoseNet of version 1 has none."""
    if MAP not in start.files:
        return None
    return CalibratedMap(start.read_map(), start.card.uncertainty, start.card.config.mapping)


def load_network(network: nn.Module, start: Model, skipped: tuple[str, ...] = ()) -> None:
    """Take the old weights, except those whose names start with one of `skipped`."""
    weights = safetensors.torch.load(start.files[WEIGHTS])
    kept = {name: value for name, value in weights.items() if not name.startswith(skipped)}
    network.load_state_dict(kept, strict=not skipped)

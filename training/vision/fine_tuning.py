"""What a new model takes over from an old one of the same valve."""

import numpy as np
import safetensors.torch
from scipy.spatial import KDTree
from torch import nn

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.model.uncertainty import Sigmas
from ros2_posenet.model.valve_model import WEIGHTS, Model, ModelCard
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.errors import ModelError

RATE_SHARE = 0.2  # Of the recipe's learning rate. More would forget the old viewpoints.
_COVERED = 0.2  # Of the range. A new patch that was seen from this near replaces the old ones.


def inherit(card: ModelCard, start: Model) -> ModelCard:
    old = start.card
    if WEIGHTS not in start.files:
        raise ModelError(
            f'The model to fine-tune has no {WEIGHTS}. Give the whole folder, as trained.'
        )
    if old.architecture != card.architecture:
        raise ModelError(f'The model to fine-tune is a {old.architecture}. Give that as --arch.')
    # A PoseNet has learned its view's focal length.
    view = old.view if card.family.regresses_pose else card.view
    return card.model_copy(update={'view': view, 'trained_on': old.trained_on + card.trained_on})


def load_network(network: nn.Module, start: Model, but: tuple[str, ...]) -> None:
    """Take the old weights, except those whose names start with `but`."""
    weights = safetensors.torch.load(start.files[WEIGHTS])
    kept = {name: value for name, value in weights.items() if not name.startswith(but)}
    network.load_state_dict(kept, strict=not but)


def old_place_holds(before: Pose, now: Pose, old_sigmas: Sigmas, new_sigmas: Sigmas) -> bool:
    """Tell whether the old map is the better placed, and the new labels do not contradict it."""
    apart = np.nanmedian(norm(before.minus(now).reshape(-1, 2, 3)), 0)
    agree = (apart < 5 * np.hypot(old_sigmas, new_sigmas)).all()
    return bool(agree and old_sigmas[1] < new_sigmas[1])


def from_elsewhere(old: PatchMap, new: PatchMap) -> Array:
    """Mark the old patches that were seen from where the new dives never were."""
    apart = KDTree(np.unique(new.seen_from, axis=0)).query(old.seen_from)[0]
    return apart > _COVERED * norm(old.seen_from - old.points)

"""Start weights, and the step from bytes to a backbone's input."""

import logging
from pathlib import Path
from typing import Any

import huggingface_hub
import timm
import torch
from torch import Tensor, nn

from ros2_posenet.util.errors import ConfigError
from ros2_posenet_training.settings import TrainSettings

log = logging.getLogger('ros2_posenet')


class Normalise(nn.Module):
    """(N, H, W, 3) bytes to (N, 3, H, W), scaled by ImageNet's overall mean and deviation."""

    def forward(self, bgr: Tensor) -> Tensor:
        # TensorRT takes bytes only into a cast, so that comes first.
        return bgr.float().permute(0, 3, 1, 2).sub_(114.5).mul_(1 / 57.6)


def take_bgr(first: nn.Conv2d) -> None:
    """Reorder a pretrained first layer, which is cheaper than reordering every image."""
    with torch.no_grad():
        first.weight.copy_(first.weight.flip(1))


def load_weights(network: nn.Module, path: Path, ignored: tuple[str, ...]) -> None:
    """Load a state dict that has everything but the entries that start with `ignored`."""
    logging.getLogger('timm').setLevel(logging.CRITICAL)
    try:
        given = timm.models.load_state_dict(str(path))
    except Exception as error:  # torch, pickle and safetensors each raise their own.
        raise ConfigError(
            f'Cannot read weights from {path} ({type(error).__name__}). Give a .safetensors or '
            '.pth file that holds a state dict.'
        ) from None
    wanted = {
        name: value
        for name, value in network.state_dict().items()
        if not name.startswith(ignored) and not name.endswith('num_batches_tracked')
    }
    for name, value in wanted.items():
        if name not in given or given[name].shape != value.shape:
            raise ConfigError(
                f'{path} has no {name} of shape {tuple(value.shape)}, so it is for another '
                'network. Give weights for this --arch.'
            )
    network.load_state_dict({name: given[name] for name in wanted}, strict=False)


def _download(name: str) -> Path:
    """Ask the cache first: without a network, the hub's client retries for half a minute."""
    file = f'timm/{name}', 'model.safetensors'
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(*file), str):
        return Path(cached)
    huggingface_hub.logging.set_verbosity_error()
    log.info(f'Downloading the start weights, {file[0]}.')
    try:
        return Path(huggingface_hub.hf_hub_download(*file))
    except Exception as error:  # The hub's client passes on the errors of its HTTP library.
        raise ConfigError(
            f'Cannot download the start weights ({type(error).__name__}). Fetch model.safetensors '
            f'from https://huggingface.co/timm/{name} on another machine, and give it as --weights.'
        ) from None


def timm_backbone(name: str, settings: TrainSettings) -> Any:
    network = timm.create_model(name)
    if not (settings.from_scratch or settings.fine_tune):
        heads = 'fc.', 'classifier.', 'conv_head.', 'norm_head.'
        load_weights(network, settings.weights or _download(name), heads)
    return network

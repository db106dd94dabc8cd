"""The processes that train together, through Lightning's DDP."""

import logging
import os
import socket
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment
from lightning_fabric.strategies import DDPStrategy

from ros2_posenet.util.errors import ConfigError, ModelError, PoseNetError
from ros2_posenet_training.settings import Hardware

log = logging.getLogger('ros2_posenet')
_TIMEOUT = timedelta(hours=2)  # The others wait while the first process maps or exports.
_OWN_STORE = 'TORCHELASTIC_USE_AGENT_STORE'  # Tells torch that the rendezvous is there already.


def _accelerator(hardware: Hardware) -> str:
    gpus = 0 if hardware.device == 'cpu' else torch.cuda.device_count()
    if hardware.device == 'cuda' and not gpus:
        raise ConfigError(
            'torch finds no CUDA device. Install an NVIDIA driver and a CUDA build of torch, '
            'or use --device cpu.'
        )
    if 0 < gpus < hardware.devices:
        raise ConfigError(f'This machine has {gpus} GPU(s). Lower --devices, or use --device cpu.')
    return 'cuda' if gpus else 'cpu'


def _host_rendezvous(hardware: Hardware) -> Any:
    """Listen on MASTER_ADDR alone, which is loopback for one machine. torch would take all."""
    if hardware.nodes == 1:
        os.environ.update(MASTER_ADDR='127.0.0.1', MASTER_PORT='0', NODE_RANK='0')
        for name in ('GLOO_SOCKET_IFNAME', 'NCCL_SOCKET_IFNAME'):
            os.environ.setdefault(name, 'lo')
    host = os.environ.get('MASTER_ADDR', '')
    port = os.environ.get('MASTER_PORT', '')
    rank = os.environ.get('NODE_RANK', '')
    numbers = port.isdecimal() and rank.isdecimal()
    if not (host and numbers and int(port) < 2**16 and int(rank) < hardware.nodes):
        raise ConfigError(
            '--nodes needs MASTER_ADDR and MASTER_PORT, an address and a free port of the first '
            f'machine, and NODE_RANK, from 0 to {hardware.nodes - 1}. Set them on each machine.'
        )
    if hardware.nodes > 1:
        log.info(f'Waiting for all {hardware.nodes} machines to meet at {host}:{port}.')
    os.environ[_OWN_STORE] = 'True'
    if int(rank):
        return None
    try:
        listener = socket.create_server((host, int(port)))
    except OSError as error:
        raise ConfigError(
            f'Cannot listen on {host}:{port} ({error.strerror}). Set MASTER_ADDR to an address of '
            'this machine, and MASTER_PORT to a free port.'
        ) from None
    _, bound = listener.getsockname()
    os.environ['MASTER_PORT'] = str(bound)
    return torch.distributed.TCPStore(
        host, bound, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )


@contextmanager
def start_processes(hardware: Hardware) -> Iterator[Fabric]:
    """Start this command again for each further device. Only the first process speaks."""
    logging.getLogger('lightning_fabric').setLevel(logging.ERROR)
    warnings.filterwarnings('ignore', module='lightning')
    accelerator = _accelerator(hardware)
    several = hardware.devices * hardware.nodes > 1
    store = _host_rendezvous(hardware) if several and 'LOCAL_RANK' not in os.environ else None
    # A static graph may leave weights unused, as each of GeoNet's two stages does.
    strategy = DDPStrategy(timeout=_TIMEOUT, static_graph=True) if several else 'auto'
    fabric = Fabric(
        accelerator=accelerator,
        strategy=strategy,
        devices=hardware.devices,
        num_nodes=hardware.nodes,
        plugins=LightningEnvironment(),  # Or else SLURM or MPI would overrule these.
    )
    try:
        fabric.launch()
        if not fabric.is_global_zero:
            log.setLevel(logging.ERROR)
        yield fabric
    except (PoseNetError, KeyboardInterrupt, torch.distributed.DistError) as error:
        if fabric.local_rank:
            sys.exit()  # The first process tells. On a failure here, Lightning would kill it.
        if isinstance(error, torch.distributed.DistError):
            raise ModelError(
                'Another process of this training has stopped, or cannot be reached. Mend what '
                'its own output names, and run the same command on each machine.'
            ) from None
        raise
    finally:
        del store  # It had to live until now.

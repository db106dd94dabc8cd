"""The training of the filter's learned noise model, on made-up fixes."""

from dataclasses import replace

import numpy as np
import pytest

from ros2_posenet.config.fusion import FilterNoise, FusionConfig
from ros2_posenet.fusion import learned_noise as lstm
from ros2_posenet.localization.results import Fix
from ros2_posenet.sim.dive import Dive
from ros2_posenet.sim.settings import DiveSettings

torch = pytest.importorskip('torch')

from ros2_posenet_training.learned_noise import examples, network  # noqa: E402
from ros2_posenet_training.learned_noise.episodes import Episode  # noqa: E402

SIGMA = np.repeat([3e-4, 6e-4], 3)


@pytest.fixture(scope='module')
def episode():
    dive = Dive(DiveSettings(seconds=8, seed=5))
    truth = dive.truth
    noise = np.random.default_rng(0).normal(0, SIGMA, (len(truth), 6))
    poses = truth.poses.plus(noise)
    fixes = [
        Fix(poses[n], np.diag(SIGMA**2), matches=120, match_share=0.9) for n in range(len(truth))
    ]
    return Episode(truth.stamp_ns, fixes, truth.poses, dive.imu(), dive.rig().camera_from_imu)


def test_the_lstm_learns_to_distrust_bad_fixes_and_no_others(episode, monkeypatch):
    monkeypatch.setattr(examples, '_FRAMES', 1200)
    rng = np.random.default_rng(0)
    features, targets = examples.make_examples([episode], FilterNoise(), rng)
    features = features[:1152].reshape(-1, 16, lstm.FEATURES)
    targets = targets[:1152].reshape(-1, 16, network.TARGETS)
    torch.manual_seed(0)
    net = network.NoiseNet()
    optimiser = torch.optim.AdamW(net.parameters(), 1e-2)
    for _ in range(80):
        optimiser.zero_grad()
        net.loss(features, targets).backward()
        optimiser.step()

    monkeypatch.setattr(examples, '_FRAMES', 600)
    features, targets = examples.make_examples([episode], FilterNoise(), rng)  # Other faults.
    memory = [torch.zeros(1, lstm.MEMORY)] * 2
    distrusted = []
    for row in features:
        output, *memory = net(row[None], *memory)
        distrusted.append(bool(output[0, lstm.FIX_LOG_SCALE].mean() > 0))
    sigmas_off = targets[:, network.FIX_ERROR].square().mean(1).sqrt().numpy()
    assert np.mean(np.array(distrusted)[sigmas_off > 8]) > 0.7
    assert np.mean(np.array(distrusted)[sigmas_off < 1.5]) < 0.05


def test_an_episode_is_played_with_its_config(episode):
    """With a gate that nothing passes, the filter takes no fix and so ends far from them."""
    strict = replace(episode, config=FusionConfig(gate={'max_nis': 0.1, 'doubtful_nis': 0.05}))
    usual_innovations = [innovation for innovation, _ in episode.play(FilterNoise())[1]]
    strict_innovations = [innovation for innovation, _ in strict.play(FilterNoise())[1]]
    assert np.std(strict_innovations) > 2 * np.std(usual_innovations)

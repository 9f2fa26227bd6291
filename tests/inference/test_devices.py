"""Several devices, and two processes on loopback, against one device."""

import json
import os
import socket
import subprocess
import sys
from functools import partial

import jax
import jax.random as jr
import numpy as np
import pytest

from stepseg import InputError, StepSegmenter
from stepseg.estimator.recipes import RECIPES
from stepseg.inference.devices import RECORDINGS, make_mesh
from stepseg.inference.repeats import init_state, sweep
from stepseg.inference.runner import Sampler, SamplingSettings, run_chains
from stepseg.learning.pipeline import learn_steps
from stepseg.learning.step_model import LearningResult, score_recordings
from stepseg.synthetic import generate

K, DRAWS = 6, 400
DATA = generate(n_steps=K)
pytestmark = [
    pytest.mark.skipif(jax.default_backend() != "cpu", reason="uses several CPU devices"),
    pytest.mark.filterwarnings("ignore::stepseg.ConvergenceWarning"),
]

PROCESS = f"""
import json, sys
import jax
from stepseg import StepSegmenter
from stepseg.synthetic import generate

rank = int(sys.argv[2])
jax.distributed.initialize(sys.argv[1], 2, rank, coordinator_bind_address=sys.argv[1])
own = generate(n_steps={K}).recordings[slice(13, None) if rank else slice(13)]
model = StepSegmenter({K}, n_draws={DRAWS}, devices="all").fit(own)
labels = [path.tolist() for path in model.labels_]
draws = [model.posterior_[name].values.tolist() for name in ("rho", "presence")]
with open(f"{{rank}}.json", "w") as file:
    json.dump([labels, *draws], file)
"""


@pytest.fixture(scope="module")
def single_device():
    return StepSegmenter(K, n_draws=DRAWS).fit(DATA.recordings)


def assert_agrees(labels, rho, presence, single_device):
    assert np.mean(np.concatenate(labels) == np.concatenate(single_device.labels_)) > 0.999
    for name, draws in (("rho", rho), ("presence", presence)):
        expected = single_device.posterior_[name].to_numpy()
        deviation = expected.std(axis=(0, 1))
        assert (abs(np.mean(draws, axis=(0, 1)) - expected.mean(axis=(0, 1))) < deviation / 5).all()
        # Half of the recordings would give intervals about 1.4 times as wide.
        assert np.mean(np.std(draws, axis=(0, 1)) / deviation) == pytest.approx(1, abs=0.1)


def test_a_chain_draws_the_same_on_any_device():
    def step(key, x, coefficient):
        return coefficient * x + jr.normal(key), x

    walk = Sampler(lambda key, _: jr.normal(key), step, lambda x, _: x, 10, 300)
    run = partial(run_chains, walk, [[0.5]], SamplingSettings(8, 300))
    one, four = run(), run(mesh=make_mesh("local", 8))
    assert make_mesh("local", 8).size == 4
    np.testing.assert_allclose(four.trace, one.trace, atol=1e-5)
    np.testing.assert_allclose(four.mean_statistics, one.mean_statistics, atol=1e-5)


def test_two_shards_of_two_chains_agree_with_one_device(single_device):
    assert make_mesh("local", 2).devices.shape == (2, 2)
    model = StepSegmenter(K, n_chains=2, n_draws=2 * DRAWS, devices="local").fit(DATA.recordings)
    durations = model.resample_posterior(n_draws=4, keep_segmentations=True).posterior_["duration"]
    assert (durations.sum("label") == [len(x) for x in DATA.recordings]).all()
    assert_agrees(
        model.labels_, model.posterior_["rho"], model.posterior_["presence"], single_device
    )
    assert model.kernel_.target.is_real.sum() == len(DATA.recordings)


def test_the_papers_rounds_may_sweep_on_another_device(monkeypatch):
    """As they do on a machine with a GPU."""
    # Of the shapes that the estimator's own test compiles.
    seen = generate(16, 4, n_frames=80, rho=1.0, skip=0, repeat=0, offset=0.2, seed=1).recordings
    segmenter = StepSegmenter(4, model="paper", n_draws=50)
    expected = segmenter.fit(seen).posterior_["log_joint"]
    monkeypatch.setattr("stepseg.learning.paper.get_host_device", lambda: jax.devices()[1])
    np.testing.assert_allclose(segmenter.fit(seen).posterior_["log_joint"], expected)


def test_only_sums_over_recordings_cross_between_shards(single_device):
    target = single_device.kernel_.target._replace(shard=0)
    state = jax.eval_shape(init_state, jr.key(0), target)
    program = jax.make_jaxpr(sweep, axis_env=[(RECORDINGS, 2)])(jr.key(0), state, target)
    crossing = [x.aval.size for e in program.eqns if e.primitive.name == "psum" for x in e.invars]
    assert sorted(crossing) == [1, 1, K - 1, K, (K - 1) * K]
    assert "callback" not in str(program)  # Nor does a sweep return to the host.


def test_two_processes_agree_with_one_device(single_device, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
    commands = ([sys.executable, "-c", PROCESS, address, rank] for rank in "01")
    processes = [subprocess.Popen(command, env=environment, cwd=tmp_path) for command in commands]
    try:
        assert [process.wait(timeout=240) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01")
    assert first[1:] == second[1:]
    labels = first[0] + second[0]
    assert np.mean(np.concatenate(labels) == np.concatenate(single_device.labels_)) > 0.999

    # The posterior is conditional on the steps, which the first process learns from its own shard.
    model = learn_steps(DATA.recordings[:13], None, single_device.model_.settings).model
    learned = LearningResult(
        model, score_recordings(model, DATA.recordings, single_device.model_.settings)
    )
    monkeypatch.setitem(RECIPES, "repeats", RECIPES["repeats"]._replace(learn=lambda *_: learned))
    assert_agrees(labels, *first[1:], StepSegmenter(K, n_draws=DRAWS).fit(DATA.recordings))


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({"devices": "gpu"}, None, "one, local, all"),
        ({"devices": "all", "model": "once"}, None, "one process"),
        ({"devices": "all"}, DATA.labels, "one process"),
    ],
)
def test_unsupported_device_settings_raise(settings, y, message):
    with pytest.raises(InputError, match=message):
        StepSegmenter(K, **settings).fit(DATA.recordings, y)

"""Generated inputs with four steps or none, each with a property that defeats a naive method."""

from itertools import combinations

import numpy as np
from scipy.signal import lfilter

N_FRAMES, N_DIMS, N_RECORDINGS, K = 600, 6, 12, 4


def make_clear_steps(seed=0, concentration=(20, 20, 20, 20)):
    """Four well-separated steps in one order; also the generator and the steps' means."""
    rng = np.random.default_rng(seed)
    means = 2 * rng.normal(size=(K, N_DIMS))
    ends = [
        np.round(np.cumsum(rng.dirichlet(concentration)) * N_FRAMES).astype(int)
        for _ in range(N_RECORDINGS)
    ]
    labels = [np.repeat(np.arange(K), np.diff(x, prepend=0)) for x in ends]
    return add_noise(rng, means, labels), labels, rng, means


def add_noise(rng, means, labels):
    return [means[z] + rng.normal(size=(len(z), means.shape[1])) for z in labels]


def make_labels(seed):
    """Odd seeds shuffle the steps in each recording, so that time cannot identify them."""
    _, labels, rng, _ = make_clear_steps(seed)
    return [rng.permutation(K)[z] for z in labels] if seed % 2 else labels, rng


def make_frequencies(seed, noise=0.2):
    labels, rng = make_labels(seed)
    phases = [2 * np.pi * np.cumsum(np.array([0.02, 0.05, 0.12, 0.3])[z]) for z in labels]
    signals = [np.sin(x[:, None] + rng.uniform(0, 2 * np.pi, N_DIMS)) for x in phases]
    return [x + noise * rng.normal(size=x.shape) for x in signals], labels


def make_correlations(seed):
    labels, rng = make_labels(seed)
    signs = np.array(
        [[1, 1, 1, 1, 1, 1], [1, -1, 1, -1, 1, -1], [1, 1, -1, -1, 1, 1], [1, -1, -1, 1, 1, -1]]
    )
    factors = [signs[z] * rng.normal(size=(N_FRAMES, 1)) for z in labels]
    return [x + 0.5 * rng.normal(size=x.shape) for x in factors], labels


def make_drift(seed):
    recordings, labels, rng, _ = make_clear_steps(seed)
    ramp = np.linspace(0, 1, N_FRAMES)[:, None]
    return [x + 6 * ramp * rng.normal(size=N_DIMS) for x in recordings], labels


def make_dominant_step(seed):
    return make_clear_steps(seed, (20, 340, 20, 20))[:2]


def make_duplicates(seed):
    recordings, labels, _, _ = make_clear_steps(seed)
    return recordings[:1] * N_RECORDINGS, labels[:1] * N_RECORDINGS


def make_single_steps(seed):
    _, _, rng, means = make_clear_steps(seed)
    labels = [np.full(N_FRAMES, index % K) for index in range(N_RECORDINGS)]
    return add_noise(rng, means, labels), labels


def make_pairs(seed):
    _, _, rng, means = make_clear_steps(seed)
    labels = [np.repeat(pair, N_FRAMES // 2) for pair in combinations(range(K), 2)] * 2
    return add_noise(rng, means, labels), labels


def make_random_walks(seed):
    """Four informative columns, in a random order in each recording, beside 196 random walks."""
    _, labels, rng, means = make_clear_steps(seed)
    labels = [rng.permutation(K)[z] for z in labels]
    walks = rng.normal(size=(N_RECORDINGS, N_FRAMES, 196)).cumsum(axis=1)
    return list(np.concatenate([add_noise(rng, means[:, :4], labels), walks], axis=-1)), labels


NULL_KINDS = ("white", "heavy-tailed", "autoregressive", "walk", "ramp", "shuffled")


def make_null(kind, shape=(N_RECORDINGS, N_FRAMES, N_DIMS), seed=0):
    """``recordings × frames × dims`` signals without steps."""
    rng = np.random.default_rng(seed)
    noise, (_, n_frames, n_dims) = rng.normal(size=shape), shape
    ramp = np.linspace(0, 3, n_frames)[:, None] * rng.normal(size=n_dims)
    shuffled_steps = 2 * rng.normal(size=(K, n_dims))[rng.integers(K, size=shape[:2])]
    signals = (
        noise,
        rng.standard_t(2, shape),
        lfilter([1], [1, -0.95], noise, axis=1),
        noise.cumsum(axis=1),
        ramp + 0.1 * noise,
        shuffled_steps + noise,
    )
    return list(signals[NULL_KINDS.index(kind)])

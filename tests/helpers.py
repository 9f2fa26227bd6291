"""Generators and checks that several test modules share."""

import numpy as np

from stepseg._utils.permutations import sample_orders


def sample_mallows(seed, n, rho, n_steps=6):
    return sample_orders(
        np.broadcast_to(rho, n_steps),
        np.random.default_rng(seed).gumbel(size=(n, n_steps, n_steps)),
    )


def compute_agreement(actual, expected):
    """The fraction of equal entries in two lists of arrays."""
    return np.mean(np.concatenate(actual) == np.concatenate(expected))

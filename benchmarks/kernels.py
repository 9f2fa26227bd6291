"""The two hottest kernels of a default fit on `salads-video`, against the device's measured peak.

The counts are of the arithmetic that the algorithm needs, so padding counts against the share.
"""

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.common import fit, load, make_parser, show, timed, use_one_core

SIDE, ROUNDS, CHAINS, SWEEPS = 2048, 20, 4, 250
THREEFRY = 120  # Integer operations for one random word: 20 rounds of 5, and the key schedule.


def best_of_three(function):
    function()
    return min(timed(function)[0] for _ in range(3))


def peak():
    """Operations a second in a large float32 matrix product."""
    x = jnp.ones((SIDE, SIDE))
    return 2 * SIDE**3 / best_of_three(lambda: (x @ x).block_until_ready())


def em_round(segmenter, recordings):
    from stepseg.learning.initialisation.em import run_sticky_em
    from stepseg.learning.initialisation.views import split_views

    settings, encoder = segmenter.model_.settings, segmenter.model_.steps.encoder
    view, _ = split_views(
        [encoder.encode(x) for x in recordings], settings.view_dims, settings.clip
    )
    (n_windows, n_dims), n_states = (
        view.features.shape,
        settings.states_per_step * segmenter.n_steps_,
    )
    states = view.pack(np.eye(n_states, dtype="f4")[np.arange(n_windows) // 8 % n_states])
    run = jax.jit(run_sticky_em, static_argnums=5)
    seconds = best_of_three(
        lambda: run(view.packed, states, np.full(ROUNDS, 0.6), 0.02, 5.0, False).block_until_ready()
    )
    # Two products with the features, and three with the transitions.
    return n_windows * n_states * (4 * n_dims + 6 * n_states), seconds / ROUNDS


def sweep(segmenter, recordings):
    from stepseg.inference.repeats import N_BLOCKS
    from stepseg.inference.runner import SamplingSettings, run_chains

    sampler, target = segmenter.kernel_.sampler._replace(n_warmup=0), segmenter.kernel_.target
    seconds = best_of_three(
        lambda: run_chains(sampler, [[target]], SamplingSettings(CHAINS, SWEEPS))
    )
    n_windows, n_slots = (
        int((target.recording_index < len(target.is_real)).sum()),
        len(target.chain.labels),
    )
    # A window takes a random word, and a comparison and a selection for each pair of slots. A
    # recording's weight takes two comparisons and three sums or products for each pair of labels.
    weights = (N_BLOCKS + 1) * len(recordings) * 5 * len(target.jump_matrix) ** 2
    return CHAINS * (n_windows * (THREEFRY + 2 * n_slots**2) + weights), seconds / SWEEPS


def main():
    args = make_parser(__doc__).parse_args()
    use_one_core()
    recordings, _, n_steps = load("salads-video")
    segmenter, most, rows = fit(recordings, n_steps, n_draws=4), peak(), {}
    for kernel in (em_round, sweep):
        count, seconds = kernel(segmenter, recordings)
        rows[kernel.__name__] = {
            "million_operations": count / 1e6,
            "ms": 1e3 * seconds,
            "share_of_peak": count / seconds / most,
        }
    device = jax.devices()[0].device_kind
    show({"device": device, "peak_gflops": round(most / 1e9, 1), "kernels": rows}, args.json)


if __name__ == "__main__":
    main()

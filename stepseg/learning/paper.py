"""Sener and Yao's learning algorithm as published (§4.4), frame by frame."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Int, PRNGKeyArray
from tqdm import tqdm

from stepseg._utils.jit import get_host_device
from stepseg._utils.sequence_packing import get_lengths, pad_rows, round_up, split_rows
from stepseg.embeddings.anchor import AnchorEmbedding, TrainingSettings, train_anchors
from stepseg.embeddings.frames import fit_scaler
from stepseg.embeddings.gaps import find_observed_frames, remove_gaps
from stepseg.embeddings.nuisance import fit_nuisance
from stepseg.embeddings.windows import FrameEncoder
from stepseg.errors import InputError
from stepseg.inference.bag_problem import build_padded_target, compute_padded_shape
from stepseg.inference.bags import BagTarget
from stepseg.inference.collapsed import COLLAPSED, PaperState, compute_labels, init_paper_state
from stepseg.inference.problem import TemporalModel
from stepseg.learning.calibration import fit_calibration
from stepseg.learning.components import embed_windows, fit_custom_component, fit_emissions
from stepseg.learning.initialisation.clear import find_clear_labels
from stepseg.learning.partial_labels import PartialLabels
from stepseg.learning.settings import LearningSettings
from stepseg.learning.step_model import (
    LearnedModel,
    LearningResult,
    Scores,
    StepModel,
    score_embedded,
)
from stepseg.learning.step_test import detect_steps
from stepseg.segments import find_first_visits

_CLIP = 1e6  # The paper has none. This one only keeps the cumulative sums of -inf finite.


def learn_paper_steps(
    recordings: list[np.ndarray], labels: PartialLabels | None, settings: LearningSettings
) -> LearningResult:
    """The last of `iterate_rounds`, with its calibration."""
    if labels is not None:
        raise InputError("the paper's method takes no labels; use the repeats or once model")
    rounds = iterate_rounds(recordings, settings, tries_clear_start=not settings.background)
    ((result, last_labels),) = deque(
        tqdm(rounds, "learning", settings.rounds, disable=not settings.progress), 1
    )
    model = result.model
    observed = [
        remove_gaps(x, scores.is_observed)
        for x, scores in zip(recordings, result.scores, strict=True)
    ]
    scaler = fit_nuisance(observed, model.encoder.scaler, settings.max_centring)
    has_steps = detect_steps(observed, scaler, settings.seed)
    one_hot = np.eye(len(model.label_order), dtype=np.float32)
    probabilities = [one_hot[x] for x in split_rows(last_labels, get_lengths(recordings))]
    # One learned model has no disagreement to measure, and one-hot labels give τ = 1.
    windows = list(map(model.encoder.encode, recordings))
    calibration = fit_calibration(
        windows, [probabilities], len(one_hot) - settings.background, has_steps
    )
    return result._replace(model=model._replace(calibration=calibration))


def iterate_rounds(
    recordings: list[np.ndarray],
    settings: LearningSettings,
    true_labels: Int[np.ndarray, " all_frames"] | None = None,
    tries_clear_start: bool = False,
) -> Iterator[tuple[LearningResult, Int[np.ndarray, " all_frames"]]]:
    """Alternate between fitting the emission model and sampling the labels; yield both.

    Given ``true_labels``, the emission model is fitted to them: the paper's "GT" variant.
    ``tries_clear_start`` departs from the paper, with `find_clear_labels` for the equal split.
    """
    if (n_steps := settings.n_steps) is None:
        raise InputError("the paper's method cannot choose the number of steps; give it")
    rng, lengths = np.random.default_rng(settings.seed), get_lengths(recordings)
    n_labels, temporal_model = (
        n_steps + settings.background,
        TemporalModel(n_steps, settings.priors, None),
    )
    compute_padded_shape(lengths, n_labels)  # Rejects too large an input before the long work.
    encoder = FrameEncoder(fit_scaler(recordings))
    padded = pad_rows(np.concatenate([encoder.encode(recording) for recording in recordings]))
    features = padded[: lengths.sum()]
    masks = [find_observed_frames(recording) for recording in recordings]
    is_observed = np.concatenate(masks)[:, None]

    shapes = (features.shape[1], settings.latent), (settings.latent, n_steps)
    embedding: Any = AnchorEmbedding(
        *(rng.standard_normal(shape, np.float32) / settings.latent**0.5 for shape in shapes)
    )
    scores = split_rows(np.zeros((len(features), n_labels), np.float32), lengths)
    state = jax.jit(init_paper_state)(None, build_padded_target(scores, temporal_model))
    if tries_clear_start:
        paths = find_clear_labels(split_rows(features, lengths), n_steps, settings.seed)
        state = _assign_labels(state, paths) if paths else state
    labels = _get_labels(state)
    for _ in range(settings.rounds):
        train_key, sweep_key = jr.key(rng.integers(2**31)), jr.key(rng.integers(2**31))
        labels = labels if true_labels is None else true_labels
        embedding = _update_embedding(train_key, embedding, padded, labels, n_steps, settings)
        embedded = embed_windows(embedding, features)
        emissions = _fit_emissions(embedded, labels, n_steps, settings)
        learned_models = (LearnedModel(embedding, emissions),)
        model = StepModel(encoder, learned_models, 1.0, _CLIP, np.arange(n_labels))
        scores = split_rows(score_embedded(model, emissions, embedded) * is_observed, lengths)
        # The collapsed sweep visits one frame at a time, which is fastest on a CPU.
        arguments = sweep_key, state, build_padded_target(scores, temporal_model)
        state = _run_sweeps(*jax.device_put(arguments, get_host_device()), settings.sweeps)
        labels = _get_labels(state)
        masked = [Scores(x[None], mask, 1) for x, mask in zip(scores, masks, strict=True)]
        yield LearningResult(model, masked), labels


def _assign_labels(state: PaperState, paths: list[Int[np.ndarray, " frames"]]) -> PaperState:
    tokens, order = np.array(state.tokens), np.array(state.order)
    tokens[tokens >= 0] = np.concatenate(paths)
    order[: len(paths)] = find_first_visits(paths, order.shape[1]).argsort(kind="stable")
    return PaperState(jnp.asarray(tokens), jnp.asarray(order), state.rho)


def _update_embedding(
    key: PRNGKeyArray,
    embedding: AnchorEmbedding,
    padded_features: np.ndarray,
    labels: np.ndarray,
    n_steps: int,
    settings: LearningSettings,
) -> Any:
    if settings.embedding is not None:
        return fit_custom_component(settings.embedding, padded_features[: len(labels)], labels)
    n_rows = int(np.sum(labels < n_steps))
    if settings.background:  # It has no anchor, so it goes behind the rows that batches use.
        rows = np.argsort(labels == n_steps, kind="stable")
        padded_features, labels = pad_rows(padded_features[rows]), labels[rows]
    training = TrainingSettings(
        settings.batch, settings.margin, settings.l2, settings.learning_rate, settings.momentum, 0
    )
    n_updates = -(-settings.epochs * n_rows // settings.batch)
    embedding = jax.device_get(
        train_anchors(
            key, embedding, padded_features, pad_rows(labels), n_rows, n_updates, training
        )
    )
    if not np.isfinite(embedding.projection @ embedding.anchors).all():
        raise InputError("the embedding diverged; lower learning_rate")
    return embedding


def _fit_emissions(
    embedded: np.ndarray, labels: np.ndarray, n_steps: int, settings: LearningSettings
) -> Any:
    weights = np.eye(n_steps + settings.background, dtype=np.float32)[labels]
    weights[:, n_steps:] = (
        1  # The paper gives background no density; here it is that of all frames.
    )
    # The lower bound lets all rounds, and similar data, share one compiled program.
    n_rows = len(pad_rows(labels))
    largest = max(int(np.bincount(labels).max()), 2 * n_rows // n_steps)
    max_members = None if settings.background or largest >= n_rows else round_up(largest)
    return fit_emissions(embedded, weights, settings, max_members)


@partial(jax.jit, static_argnames="n_sweeps")
def _run_sweeps(
    key: PRNGKeyArray, state: PaperState, target: BagTarget, n_sweeps: int
) -> PaperState:
    keys = jr.split(key, n_sweeps)
    return jax.lax.scan(lambda state, key: COLLAPSED.sweep(key, state, target), state, keys)[0]


def _get_labels(state: PaperState) -> Int[np.ndarray, " all_frames"]:
    return np.asarray(jax.jit(compute_labels)(state))[np.asarray(state.tokens) >= 0]

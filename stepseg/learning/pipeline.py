"""The learning pipeline of the `repeats` and `once` models."""

import numpy as np

from stepseg.embeddings.frames import FrameScaler, fit_scaler
from stepseg.embeddings.gaps import find_observed_frames, remove_gaps
from stepseg.embeddings.nuisance import fit_nuisance
from stepseg.embeddings.window_size import choose_window_size
from stepseg.embeddings.windows import WindowEncoder, fit_window_encoder
from stepseg.inference.dynamics import estimate_order_and_dynamics
from stepseg.inference.markov import compute_marginals
from stepseg.inference.problem import check_window_count
from stepseg.learning.calibration import Calibration, fit_calibration
from stepseg.learning.components import embed_windows, fit_embedding, fit_emissions
from stepseg.learning.initialisation.consensus import (
    estimate_order_weight,
    find_consensus,
    run_ensemble,
)
from stepseg.learning.initialisation.views import split_views
from stepseg.learning.partial_labels import PartialLabels, clamp_scores
from stepseg.learning.semi_supervised import propagate_labels
from stepseg.learning.settings import LearningSettings
from stepseg.learning.step_count import N_STATES, choose_step_count
from stepseg.learning.step_model import (
    LearnedModel,
    LearningResult,
    StepModel,
    count_windows,
    score_recordings,
    score_windows,
)
from stepseg.learning.step_test import detect_steps


def learn_steps(
    recordings: list[np.ndarray], labels: PartialLabels | None, settings: LearningSettings
) -> LearningResult:
    """Learn each step's emission model and the central order, and score every recording.

    Args:
        recordings: checked ``frames × dims`` arrays.
        labels: the frames that the user labelled, if any.
        settings: every setting of every stage.
    """
    rng = np.random.default_rng(settings.seed)

    # Frames to windows.
    masks = [find_observed_frames(recording) for recording in recordings]
    observed = list(map(remove_gaps, recordings, masks))
    scaler = fit_nuisance(observed, fit_scaler(observed), settings.max_centring)
    window_size = _choose_window_size(observed, scaler, settings)
    subset = _select_subset(rng, observed, labels, window_size, settings)
    encoder, windows = _fit_encoder([observed[i] for i in subset], scaler, window_size, settings)
    views = split_views(windows, encoder.projections[0].basis.shape[1], settings.clip)

    # Windows to provisional labels, for each learned model.
    n_named = len(labels.names) if labels else 0
    has_steps = n_named > 1 or detect_steps(observed, scaler, settings.seed)
    n_steps, step_evidence = settings.n_steps or 1, None
    if has_steps and settings.n_steps is None:
        n_steps, step_evidence = choose_step_count(rng, views, max(n_named, 1), settings)
    ensemble = run_ensemble(rng, views, n_steps, settings)
    # Ordered initialisations would cut even noise into parts with a firm order.
    order_weight = has_steps * estimate_order_weight(ensemble, views[0].lengths, settings)
    provisional = find_consensus(views, ensemble, order_weight, n_steps, settings)
    if labels:
        codes = [remove_gaps(labels.codes[i], masks[i]) for i in subset]
        known = labels._replace(codes=codes).to_windows([window_size] * len(subset), n_steps)
        provisional = propagate_labels(rng, views, provisional, known, settings)

    # Provisional labels to emission models.
    features = np.concatenate(windows)
    learned_models = tuple(_fit_learned_model(rng, features, x, settings) for x in provisional)
    columns = np.arange(n_steps + settings.background)
    tempering = settings.tempering / (1 + 2 * order_weight)  # The order outweighs weak evidence.
    model = StepModel(encoder, learned_models, tempering, settings.clip, columns)

    # The emission models to scores, the central order, the transition matrix and the calibration.
    scores = score_recordings(model, recordings, settings, dict(zip(subset, windows, strict=True)))
    if labels:
        clamped = clamp_scores(
            [x.values for x in scores], labels.to_windows([x.window_size for x in scores], n_steps)
        )
        scores = [x._replace(values=values) for x, values in zip(scores, clamped, strict=True)]
    consensus_scores = [x.values[0] for x in scores]
    order, dynamics = estimate_order_and_dynamics(consensus_scores, n_steps, settings.priors)
    model = model._replace(label_order=order, dynamics=dynamics)
    model = model._replace(calibration=_calibrate_model(model, windows, n_steps, has_steps))
    scores = [x._replace(values=x.values[..., order]) for x in scores]
    return LearningResult(model, scores, step_evidence, order_weight)


def _fit_learned_model(
    rng: np.random.Generator,
    features: np.ndarray,
    responsibilities: np.ndarray,
    settings: LearningSettings,
) -> LearnedModel:
    embedding = fit_embedding(rng, features, responsibilities, settings)
    emissions = fit_emissions(embed_windows(embedding, features), responsibilities, settings)
    return LearnedModel(embedding, emissions)


def _calibrate_model(
    model: StepModel, windows: list[np.ndarray], n_steps: int, has_steps: bool
) -> Calibration:
    """From scores without gaps or given labels, neither of which shows how well models agree."""
    assert model.dynamics is not None
    by_model = zip(*score_windows(model, windows), strict=True)
    marginals = [compute_marginals(x, model.dynamics) for x in by_model]
    return fit_calibration(windows, marginals, n_steps, has_steps)


def _choose_window_size(
    recordings: list[np.ndarray], scaler: FrameScaler, settings: LearningSettings
) -> int:
    if settings.model == "once":
        size = max(round(scaler.median_frames / settings.windows_per_recording), 1)
    else:
        size = choose_window_size(recordings, scaler, settings.windows_per_recording)
    check_window_count(count_windows(recordings, size).sum(), settings.n_steps or N_STATES)
    return size


def _select_subset(
    rng: np.random.Generator,
    recordings: list[np.ndarray],
    labels: PartialLabels | None,
    window_size: int,
    settings: LearningSettings,
) -> list[int]:
    """Random recordings, which bound the cost of learning, and all that have labels."""
    shuffled = rng.permutation(len(recordings))
    n_windows = np.cumsum(count_windows(recordings, window_size)[shuffled])
    size = max(np.searchsorted(n_windows, settings.subset_windows), settings.subset_recordings)
    return sorted({*shuffled[:size].tolist(), *(labels.labelled_recordings if labels else ())})


def _fit_encoder(
    recordings: list[np.ndarray], scaler: FrameScaler, window_size: int, settings: LearningSettings
) -> tuple[WindowEncoder, list[np.ndarray]]:
    weights = settings.movement_weight, settings.texture_weight
    return fit_window_encoder(
        recordings, scaler, window_size, settings.view_dims, settings.whitening, *weights
    )

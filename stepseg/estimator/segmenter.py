"""`StepSegmenter`: the three models behind scikit-learn's interface."""

import copy
import warnings
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from stepseg._utils.threads import map_in_threads
from stepseg._utils.validation import RandomState, check_integer, resolve_seed
from stepseg.embeddings.nuisance import describe_dropped_columns
from stepseg.embeddings.repairs import describe_repairs
from stepseg.errors import DataRepairWarning, InputError, NoStepsWarning, OutOfDistributionWarning
from stepseg.estimator.fitting import (
    Fit,
    Segmentation,
    build_temporal_model,
    find_outliers,
    fit_recordings,
    resample_fit,
    segment_recordings,
)
from stepseg.estimator.simulation import (
    FrameMoments,
    estimate_frame_moments,
    sample_bag_labels,
    sample_repeats_labels,
)
from stepseg.inference.convergence import warn_unless_converged
from stepseg.inference.dataset import to_dataset
from stepseg.inference.devices import Devices
from stepseg.inference.problem import MAX_STEPS, PosteriorMeans
from stepseg.inference.runner import SamplingSettings
from stepseg.learning.calibration import NO_STEPS_MESSAGE, describe_outliers
from stepseg.learning.components import Embedding, Emissions, check_component
from stepseg.learning.partial_labels import name_steps, parse_partial_labels
from stepseg.learning.settings import MODELS, LearningSettings, get_default_hyperparameters
from stepseg.learning.step_model import StepModel
from stepseg.learning.validation import Recordings, check_recordings, check_step_count
from stepseg.models.once import Priors
from stepseg.segments import BACKGROUND
from stepseg.synthetic import Generated

if TYPE_CHECKING:
    import xarray

_PREFIX = "hyperparameters__"
_SAMPLING_PARAMETERS = ("n_chains", "n_draws", "thinning", "keep_segmentations", "random_state")


class FittedModel(NamedTuple):
    """All that `predict` and `sample` need, and that `stepseg.saved` stores."""

    settings: LearningSettings  # As they were at the fit, whatever `set_params` did later.
    steps: StepModel
    means: PosteriorMeans
    frame_moments: FrameMoments | None  # Format 1 did not store them, nor the draws.
    draws: dict[str, np.ndarray] | None
    format_1_arrays: dict[str, np.ndarray] | None = None  # If it was loaded from that format.

    @property
    def rho(self) -> Float[np.ndarray, " steps-1"]:
        return self.means.rho


class StepSegmenter(BaseEstimator):
    """Find the steps that recordings of one activity share, without labels.

    Steps are numbered from 0 in their central order, and background comes after them.

    Args:
        n_steps: K, the number of steps to find. With None, the data choose it.
        model: "repeats" lets a recording return to a step. "once" does not. "paper" is Sener and
            Yao's method as published.
        background: whether to add a label for frames that belong to no step.
        embedding: an `Embedding`, such as a scikit-learn transformer, to replace the default.
        emissions: `Emissions` to replace the default Gaussians.
        n_chains: the number of Markov chains.
        n_draws: draws to keep from each chain. With None, sampling continues until the chains
            converge or reach the model's sweep limit.
        thinning: sweeps for each draw that is kept.
        keep_segmentations: whether ``posterior_`` holds each recording's ``order`` and each step's
            ``duration`` in it, in frames.
        hyperparameters: values that replace the model's defaults, such as ``{"rho0": 2.0}``.
            `set_params` reaches each by a nested name, such as ``hyperparameters__rho0``.
        random_state: a seed, a NumPy generator, or None for NumPy's global generator. The same
            seed and data give the same result on one machine.
        progress: whether to show progress bars.
        devices: sample on "one" device, on all the "local" ones, or on those of "all" the
            processes of `jax.distributed`, each of which then fits its own recordings.

    Attributes:
        labels_: for each recording, the most probable label of each frame.
        probabilities_: for each recording, the calibrated ``frames × labels`` probabilities.
        label_draws_: for each recording, ``draws × frames`` labels from the posterior, up to 4
            from each learned model, with -1 in the frames without data.
        observed_: for each recording, a mask that is false in the frames without data.
        has_steps_: whether the recordings differ from noise, drift and random walks.
        has_order_: whether they share an order of the steps more than chance would give.
        reliability_: from 0 to 1, how well the learned models agree. It predicts the accuracy.
        label_names_: the name of each label.
        n_steps_: the number of steps, without background.
        posterior_: an `xarray.Dataset` of the draws of ``rho`` and ``log_joint``, and under
            "repeats" of ``presence``.
        convergence_: the worst R-hat and bulk ESS among them.
        step_evidence_: if the data chose K, the evidence for each value; otherwise None.
        order_weight_: from 0 to 1, how far learning relied on a common order; None under "paper".
        seed_: the seed that was used.
        kernel_: the fit's sampler, as a kernel for `numpyro.infer.MCMC`.
        model_: what `stepseg.saved` stores. ``model_.rho`` is the posterior mean, and
            ``model_.steps`` holds the ``learned_models``, each an ``embedding`` and ``emissions``.

    >>> from stepseg.synthetic import generate
    >>> data = generate(n_steps=6)
    >>> model = StepSegmenter(n_steps=6).fit(data.recordings)
    >>> bool(np.mean(model.labels_[0] == data.labels[0]) > 0.95)
    True
    >>> model.posterior_["rho"].dims
    ('chain', 'draw', 'step')
    """

    def __init__(
        self,
        n_steps: int | None = None,
        *,
        model: str = "repeats",
        background: bool = False,
        embedding: Embedding | None = None,
        emissions: Emissions | None = None,
        n_chains: int = 4,
        n_draws: int | None = None,
        thinning: int = 1,
        keep_segmentations: bool = False,
        hyperparameters: Mapping[str, float] | None = None,
        random_state: RandomState = 0,
        progress: bool = False,
        devices: Devices = "one",
    ) -> None:
        self.n_steps = n_steps
        self.model = model
        self.background = background
        self.embedding = embedding
        self.emissions = emissions
        self.n_chains = n_chains
        self.n_draws = n_draws
        self.thinning = thinning
        self.keep_segmentations = keep_segmentations
        self.hyperparameters = hyperparameters
        self.random_state = random_state
        self.progress = progress
        self.devices = devices

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        if deep and self.model in MODELS:
            values = get_default_hyperparameters(self.model) | dict(self.hyperparameters or {})
            params |= {_PREFIX + name: value for name, value in values.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        nested = {
            x.removeprefix(_PREFIX): params.pop(x) for x in [*params] if x.startswith(_PREFIX)
        }
        super().set_params(**params)
        if nested:
            LearningSettings(self.model).with_hyperparameters(nested)  # Rejects misspelt names.
            self.hyperparameters = {**(self.hyperparameters or {}), **nested}
        return self

    def build_settings(self) -> tuple[LearningSettings, SamplingSettings]:
        if self.n_steps is not None:
            check_integer("the number of steps", self.n_steps, 1, MAX_STEPS)
        check_component("embedding", self.embedding, "fit", "transform")
        check_component("emissions", self.emissions, "fit", "log_prob")
        seed = resolve_seed(self.random_state)
        settings = LearningSettings(
            self.model,
            self.n_steps,
            bool(self.background),
            seed,
            self.progress,
            self.embedding,
            self.emissions,
        )
        values = get_default_hyperparameters(self.model) | dict(self.hyperparameters or {})
        return settings.with_hyperparameters(values), self._build_sampling_settings(seed)

    def _build_sampling_settings(self, seed: int) -> SamplingSettings:
        return SamplingSettings(
            self.n_chains,
            self.n_draws,
            self.thinning,
            self.keep_segmentations,
            seed,
            self.devices,
            self.progress,
        )

    def fit(self, recordings: Recordings, y: Sequence[ArrayLike | None] | None = None) -> Self:
        """Learn the steps, and sample the posterior.

        Args:
            recordings: ``frames × dims`` arrays, in a list or a mapping from names. NaN is missing.
            y: for each recording, None or a label for each frame, with None, "", "?" or -1 where
                it is unknown. Steps take these names, and steps that they lack are still found.

        Returns:
            This estimator.
        """
        (settings, sampling), named = self.build_settings(), check_recordings(recordings)
        arrays = list(named.values())
        if self.devices == "all" and (
            self.model != "repeats" or y is not None or settings.is_custom
        ):
            raise InputError(
                "only the repeats model without labels or custom components runs in more than "
                "one process; set devices to local"
            )
        labels = None if y is None else parse_partial_labels(y, arrays, settings.background)
        names = labels.names if labels else []
        check_step_count(self.n_steps, arrays, len(names))

        fit = fit_recordings(arrays, labels, settings, sampling)
        self._store_fit(fit, settings, estimate_frame_moments(arrays, fit))
        step_order = fit.learned.model.label_order[: self.n_steps_]
        self.label_names_ = name_steps(names, step_order) + [BACKGROUND] * settings.background
        self.n_features_in_, self.step_evidence_ = arrays[0].shape[1], fit.learned.step_evidence
        self.order_weight_ = fit.learned.order_weight
        self._warn_of_repairs(named, describe_dropped_columns(fit.learned.model.encoder.scaler))
        self._checksums = map_in_threads(_compute_checksum, arrays)
        if not self.has_steps_:
            warnings.warn(NO_STEPS_MESSAGE, NoStepsWarning, stacklevel=2)
        warn_unless_converged(self.convergence_)
        return self

    def _store_fit(
        self,
        fit: Fit,
        settings: LearningSettings,
        moments: FrameMoments | None,
    ) -> None:
        self._fit, samples = fit, fit.samples
        self.model_ = FittedModel(
            settings, fit.learned.model, samples.means, moments, samples.draws
        )
        self._segmentations = fit.build_segmentations()
        self.probabilities_ = [x.probabilities for x in self._segmentations]
        self.observed_ = [x.label_draws.is_observed for x in self._segmentations]
        self.labels_ = [frames.argmax(axis=1) for frames in self.probabilities_]
        self.kernel_, self.convergence_ = samples.kernel, samples.convergence

    def _warn_of_repairs(
        self, recordings: Mapping[str, np.ndarray], notes: Sequence[str] = ()
    ) -> None:
        for note in (
            *notes,
            *describe_repairs(recordings, self.model_.steps.encoder.scaler.reference),
        ):
            warnings.warn(note, DataRepairWarning, stacklevel=3)

    def fit_predict(
        self, recordings: Recordings, y: Sequence[ArrayLike | None] | None = None
    ) -> list[np.ndarray]:
        """`fit`, and return ``labels_``."""
        return self.fit(recordings, y).labels_

    def predict(self, recordings: Recordings) -> list[np.ndarray]:
        """The most probable label of each frame, from `predict_proba`."""
        return [frames.argmax(axis=1) for frames in self.predict_proba(recordings)]

    def predict_proba(self, recordings: Recordings) -> list[Float[np.ndarray, "frames labels"]]:
        """Sample the labels of new recordings, with the parameters at their posterior means.

        Args:
            recordings: as for `fit`, with the same columns.

        Returns:
            Calibrated ``frames × labels`` probabilities for each recording. They are nearly uniform
            in frames without data, and in a recording that an `OutOfDistributionWarning` names.
        """
        check_is_fitted(self)
        named = check_recordings(recordings, self.n_features_in_)
        self._warn_of_repairs(named)
        segmentations = self.segment_arrays(list(named.values()))
        if outliers := find_outliers(named, segmentations):
            warnings.warn(describe_outliers(outliers), OutOfDistributionWarning, stacklevel=2)
        return [x.probabilities for x in segmentations]

    def segment_arrays(
        self, arrays: list[np.ndarray], fitted_indices: Sequence[int | None] | None = None
    ) -> list[Segmentation]:
        # An array with an index keeps the fit's result, and the others are predicted together.
        indices, model = fitted_indices or [None] * len(arrays), self.model_
        new = [array for array, index in zip(arrays, indices, strict=True) if index is None]
        sampling = self._build_sampling_settings(self.seed_)
        predicted = iter(
            segment_recordings(new, model.steps, model.means, model.settings, sampling)
        )
        return [next(predicted) if i is None else self._segmentations[i] for i in indices]

    def resample_posterior(self, **changes: Any) -> "StepSegmenter":
        """Sample the posterior again, with the same learned steps, order and transition matrix.

        Args:
            **changes: new values of the priors (``rho0``, ``nu0``, ``theta0``, ``alpha``,
                ``beta``), or of ``n_chains``, ``n_draws``, ``thinning``, ``keep_segmentations``
                or ``random_state``.

        Returns:
            A new fitted estimator. This one does not change.
        """
        check_is_fitted(self)
        if not hasattr(self, "_fit"):
            raise InputError("a loaded model holds no recordings to resample; fit it again")
        if unknown := changes.keys() - {*Priors._fields, *_SAMPLING_PARAMETERS}:
            raise InputError(
                f"resample_posterior cannot change {min(unknown)!r}; it takes "
                f"{', '.join(Priors._fields + _SAMPLING_PARAMETERS)}"
            )
        priors = {name: changes.pop(name) for name in Priors._fields if name in changes}
        seed = resolve_seed(changes.get("random_state", self.seed_))
        settings = replace(self.model_.settings, seed=seed).with_hyperparameters(priors)
        resampled = copy.copy(self).set_params(
            **changes, **{_PREFIX + x: priors[x] for x in priors}
        )
        fit = resample_fit(self._fit, settings, resampled._build_sampling_settings(seed))
        resampled._store_fit(fit, settings, self.model_.frame_moments)
        warn_unless_converged(resampled.convergence_)
        return resampled

    def sample(self, n_recordings: int = 1, random_state: RandomState = 0) -> Generated:
        """Draw new recordings.

        Labels come from the temporal model, under one posterior draw for each recording. Frames
        are independent Gaussians with their label's mean and variance in the fitted recordings.

        Args:
            n_recordings: how many to draw.
            random_state: a seed, a NumPy generator, or None for NumPy's global generator.

        Returns:
            ``recordings``, each ``frames × dims``, and ``labels``, each ``frames``.
        """
        check_is_fitted(self)
        settings, steps, means, moments, draws, _ = self.model_
        if moments is None or draws is None:
            raise InputError("a model of format 1 holds no draws to sample from; fit it again")
        rng, window_size = (
            np.random.default_rng(resolve_seed(random_state)),
            steps.encoder.window_size,
        )
        data = Generated([], [])
        for _ in range(check_integer("n_recordings", n_recordings, 1, 10**6)):
            draw = tuple(rng.integers(draws["log_joint"].shape))
            if means.label_totals is None and steps.dynamics:
                windows = sample_repeats_labels(
                    rng, draws["rho"][draw], draws["presence"][draw], steps.dynamics
                )
            else:
                n_windows = -int(-steps.encoder.scaler.median_frames // window_size)
                windows = sample_bag_labels(
                    rng,
                    draws["rho"][draw],
                    np.asarray(means.label_totals),
                    settings.priors,
                    n_windows,
                )
            data.labels.append(labels := np.repeat(windows, window_size))
            data.recordings.append(rng.normal(moments.means[labels], moments.deviations[labels]))
        return data

    def find_fitted_indices(self, recordings: Sequence[np.ndarray]) -> list[int | None]:
        fitted = getattr(self, "_checksums", [])
        checksums = map_in_threads(_compute_checksum, recordings) if fitted else []
        if fitted and checksums == fitted:  # Duplicates among them then keep their own results.
            return list(range(len(fitted)))
        index_of = {checksum: index for index, checksum in enumerate(fitted)}
        return [index_of.get(checksum) for checksum in checksums] or [None] * len(recordings)

    @property
    def n_steps_(self) -> int:
        return len(self.model_.rho) + 1

    @property
    def has_steps_(self) -> bool:
        calibration = self.model_.steps.calibration
        return calibration is None or calibration.has_steps

    @property
    def has_order_(self) -> bool:
        calibration = self.model_.steps.calibration
        return calibration is None or calibration.has_order

    @property
    def reliability_(self) -> float | None:
        calibration = self.model_.steps.calibration
        return (
            calibration.reliability
            if calibration and self.model_.settings.model != "paper"
            else None
        )

    @property
    def label_draws_(self) -> list[Int[np.ndarray, "draws frames"]]:
        return [x.expand_columns(x.labels) for _, x, *_ in self._segmentations]

    @property
    def seed_(self) -> int:
        return self.model_.settings.seed

    @property
    def posterior_(self) -> "xarray.Dataset":
        check_is_fitted(self)
        settings, steps, _, _, draws, _ = self.model_
        if draws is None:
            raise AttributeError("a model of format 1 holds no draws; they are in posterior.nc")
        temporal_model = build_temporal_model(steps, settings)
        sizes = steps.encoder.window_size, len(steps.learned_models)
        posterior = to_dataset(draws, settings.model, temporal_model, settings.seed, *sizes)
        return posterior.assign_attrs(has_steps=int(self.has_steps_))


def _compute_checksum(recording: np.ndarray) -> tuple[int, int]:
    return len(recording), zlib.crc32(np.ascontiguousarray(recording).data)

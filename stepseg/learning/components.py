"""The two replaceable components, the embedding and the emissions: protocols and defaults."""

from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.random as jr
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from stepseg._utils.jit import jit_compile
from stepseg._utils.sequence_packing import pad_rows
from stepseg.embeddings.anchor import AnchorEmbedding, TrainingSettings, train_anchors
from stepseg.errors import InputError
from stepseg.learning.mixtures import fit_mixtures
from stepseg.learning.settings import LearningSettings
from stepseg.models.emissions import (
    StepMixtures,
    compute_class_statistics,
    emission_log_prob,
    shrink_covariance,
)

_TRAINING = TrainingSettings(
    batch=256, margin=1.0, l2=0.01, learning_rate=0.01, momentum=None, dropout=0.5
)
_N_BACKGROUND_COMPONENTS = 24
_SHRINKAGE = 0.3  # Of the covariance in Fisher's discriminant.


class Embedding(Protocol):
    """Maps windows to the space in which emissions are modelled: a scikit-learn transformer.

    `StepSegmenter` fits a copy, so the object that it is given does not change.
    """

    def fit(self, windows: np.ndarray, labels: np.ndarray, /) -> Any:
        """Learn from ``windows × dims`` features and each window's provisional integer label."""

    def transform(self, windows: np.ndarray, /) -> ArrayLike:
        """Map ``windows × dims`` features to a ``windows × any`` array."""


class Emissions(Protocol):
    """A density for each label, over embedded windows.

    `StepSegmenter` fits a copy, so the object that it is given does not change.
    """

    def fit(self, features: np.ndarray, responsibilities: np.ndarray, /) -> Self | None:
        """Learn from ``windows × dims`` features, each with ``windows × labels`` weights.

        With ``background=True`` the last label is background. A label's weights may all be 0.
        """

    def log_prob(self, features: np.ndarray, /) -> ArrayLike:
        """Return the ``windows × labels`` log-densities, which may be -inf."""


_compiled_log_prob = jit_compile()(emission_log_prob)


class MixtureEmissions(NamedTuple):
    """The default emissions, once fitted."""

    mixtures: StepMixtures

    def log_prob(self, features: np.ndarray) -> Float[np.ndarray, "windows labels"]:
        return np.asarray(_compiled_log_prob(pad_rows(features), self.mixtures))[: len(features)]


def check_component(name: str, component: object, *methods: str) -> None:
    has_methods = all(hasattr(component, method) for method in methods)
    if component is not None and (isinstance(component, type) or not has_methods):
        raise InputError(
            f"{name} must be an instance with the methods {' and '.join(methods)}, "
            f"got {component!r}"
        )


def fit_custom_component(component: Any, features: np.ndarray, targets: np.ndarray) -> Any:
    from sklearn.base import clone

    fitted = clone(component, safe=False)
    fitted.fit(features, targets)
    return fitted


def embed_windows(embedding: Any, windows: np.ndarray) -> Float[np.ndarray, "windows dims"]:
    embedded = np.asarray(embedding.transform(windows))
    if embedded.ndim != 2 or len(embedded) != len(windows) or not np.isfinite(embedded).all():
        raise InputError(
            f"embedding.transform must return a dense array of {len(windows)} rows of finite "
            f"values; got shape {embedded.shape}, or NaN or infinity"
        )
    return embedded.astype(np.float32, copy=False)


def fit_discriminant(
    windows: Float[np.ndarray, "windows dims"],
    responsibilities: Float[np.ndarray, "windows labels"],
) -> tuple[Float[np.ndarray, "labels dims"], Float[np.ndarray, "dims labels"]]:
    """Each label's mean μ, and its direction Σ⁻¹ μ in Fisher's discriminant."""
    _, means, scatter = compute_class_statistics(windows, responsibilities, windows.T @ windows)
    covariance = shrink_covariance(scatter / len(windows), _SHRINKAGE, 1e-4)
    return means, np.linalg.solve(covariance, means.T)


def fit_embedding(
    rng: np.random.Generator,
    windows: Float[np.ndarray, "windows dims"],
    responsibilities: Float[np.ndarray, "windows labels"],
    settings: LearningSettings,
) -> Any:
    """The user's embedding or, by default, Fisher's discriminant, from which anchors may train."""
    labels, n_labels = responsibilities.argmax(axis=1), responsibilities.shape[1]
    if settings.embedding is not None:
        return fit_custom_component(settings.embedding, windows, labels)
    _, directions = fit_discriminant(windows, responsibilities)
    directions /= np.std(windows @ directions) + 1e-6
    embedding = AnchorEmbedding(directions.astype(np.float32), np.eye(n_labels, dtype="f4"))
    if settings.anchor_updates:
        key, examples = (
            jr.key(rng.integers(2**31)),
            (pad_rows(windows), pad_rows(labels), len(labels)),
        )
        embedding = jax.device_get(
            train_anchors(key, embedding, *examples, settings.anchor_updates, _TRAINING)
        )
    if not settings.background:
        return embedding
    # Background is whatever is unlike every step, often in directions that no anchor has.
    leading = np.eye(windows.shape[1], dtype="f4")[:, :_N_BACKGROUND_COMPONENTS]
    anchors = block_diag(embedding.anchors, leading[: leading.shape[1]])
    return AnchorEmbedding(np.hstack([embedding.projection, leading]), anchors)


def fit_emissions(
    features: Float[np.ndarray, "windows dims"],
    responsibilities: Float[np.ndarray, "windows labels"],
    settings: LearningSettings,
    max_members: int | None = None,
) -> Any:
    """The user's emissions or, by default, a Gaussian mixture for each label."""
    if settings.emissions is not None:
        return fit_custom_component(settings.emissions, features, responsibilities)
    # Background has its own covariance, and in the paper so has every step.
    is_shared = np.full(responsibilities.shape[1], settings.model != "paper")
    is_shared[-1] &= not settings.background
    arguments = pad_rows(features), pad_rows(responsibilities), is_shared
    return MixtureEmissions(
        jax.device_get(fit_mixtures(*arguments, settings.components, max_members))
    )

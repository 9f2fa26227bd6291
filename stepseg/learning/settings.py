"""The one record that holds every setting of learning, and every hyperparameter."""

import math
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any

from stepseg._utils.validation import check_integer, check_number
from stepseg.errors import InputError
from stepseg.inference.problem import MAX_RHO0
from stepseg.models.once import Priors

MODELS = ("repeats", "once", "paper")
_WINDOWED, _BAGS, _PAPER = MODELS[:2], MODELS[1:], MODELS[2:]


def _declare(
    default: float,
    models: tuple[str, ...],
    description: str,
    maximum: float = math.inf,
    allow_zero: bool = False,
    **model_defaults: float,
) -> Any:
    """A hyperparameter of ``models``. ``model_defaults`` replace ``default`` under those models."""
    defaults = dict.fromkeys(models, default) | model_defaults
    limits = {"maximum": maximum, "allow_zero": allow_zero}
    return field(
        default=default, metadata={"defaults": defaults, "description": description, **limits}
    )


@dataclass(frozen=True)
class LearningSettings:
    """`StepSegmenter`'s arguments for learning, then the hyperparameters that docs/api.md lists."""

    model: str = "repeats"
    n_steps: int | None = None
    background: bool = False
    seed: int = 0
    progress: bool = False
    embedding: Any = None
    emissions: Any = None

    rho0: float = _declare(1.0, MODELS, "the mode of ρ's prior", MAX_RHO0)
    nu0: float = _declare(0.1, MODELS, "the weight of ρ's prior, in recordings", repeats=1.0)
    theta0: float = _declare(0.1, _BAGS, "the concentration of θ")
    alpha: float = _declare(0.2, _BAGS, "the prior count of foreground")
    beta: float = _declare(0.2, _BAGS, "the prior count of background")
    components: int = _declare(1, MODELS, "Q, the Gaussians in a step's mixture", 16, paper=3)

    windows_per_recording: int = _declare(
        256, _WINDOWED, "windows in a recording of median length", once=96
    )
    view_dims: int = _declare(64, _WINDOWED, "principal components in each view", 1024)
    whitening: float = _declare(
        0.33, _WINDOWED, "each is divided by its variance to this power", 0.5, True
    )
    movement_weight: float = _declare(
        0.65, _WINDOWED, "the scale of movement features", allow_zero=True
    )
    texture_weight: float = _declare(
        0.45, _WINDOWED, "the scale of spectral and correlation features", allow_zero=True
    )
    max_centring: float = _declare(
        1.0, _WINDOWED, "the largest fraction of a recording's mean to subtract", 1, True
    )
    subset_recordings: int = _declare(64, _WINDOWED, "learning reads at least this many recordings")
    subset_windows: int = _declare(30_000, _WINDOWED, "and at least this many windows", 4_000_000)

    initialisations: int = _declare(10, _WINDOWED, "free initialisations in each view", 1000)
    states_per_step: int = _declare(4, _WINDOWED, "their states for each step, before merging", 10)
    neighbour_weight: float = _declare(
        2.0, _WINDOWED, "favours merging states with the same neighbours", 20, True
    )
    recording_weight: float = _declare(
        3.0, _WINDOWED, "favours merging states of different recordings", 20, True
    )
    ordered_evidence: float = _declare(
        16.0, _WINDOWED, "independent windows in a recording, to ordered initialisations"
    )
    order_prior: float = _declare(
        0.28, _WINDOWED, "the NMI by which free initialisations must beat time", 2, True, once=0.42
    )
    max_order_weight: float = _declare(
        1.0, _WINDOWED, "the largest weight of ordered initialisations", 1, True
    )
    sharpening: float = _declare(2.0, _WINDOWED, "the power to which the consensus is raised", 10)
    learned_models: int = _declare(
        8, _WINDOWED, "the consensus and single initialisations whose posteriors are pooled", 25
    )

    anchor_updates: int = _declare(
        0, _WINDOWED, "Adam updates of the anchor embedding; 200 is enough", allow_zero=True
    )
    tempering: float = _declare(0.4, _WINDOWED, "β, the factor on log-likelihoods")
    clip: float = _declare(
        5.0, _WINDOWED, "c, the most that a score falls under its window's best", 50
    )

    latent: int = _declare(200, _PAPER, "E, the size of the embedding")
    epochs: int = _declare(12, _PAPER, "epochs of SGD in each round")
    batch: int = _declare(200, _PAPER, "frames in a batch")
    learning_rate: float = _declare(0.05, _PAPER, "SGD's step size")
    momentum: float = _declare(0.9, _PAPER, "SGD's momentum", 1, True)
    margin: float = _declare(1.0, _PAPER, "Δ, the ranking loss's margin")
    l2: float = _declare(0.001, _PAPER, "γ, the ranking loss's weight decay", allow_zero=True)
    rounds: int = _declare(5, _PAPER, "alternations of learning and sampling")
    sweeps: int = _declare(10, _PAPER, "collapsed Gibbs sweeps in each round")

    @property
    def priors(self) -> Priors:
        return Priors(self.rho0, self.nu0, self.theta0, self.alpha, self.beta)

    @property
    def is_custom(self) -> bool:
        return self.embedding is not None or self.emissions is not None

    def with_hyperparameters(self, values: Mapping[str, Any]) -> "LearningSettings":
        """A copy with ``values``, which are checked against their declarations."""
        allowed = get_default_hyperparameters(self.model)
        if unknown := [name for name in values if name not in allowed]:
            raise InputError(
                f"the {self.model} model has no hyperparameter {unknown[0]!r}; "
                f"it has {', '.join(allowed)}"
            )
        checked: dict[str, Any] = {}
        for name, value in values.items():
            maximum, allow_zero = (
                HYPERPARAMETERS[name].metadata[x] for x in ("maximum", "allow_zero")
            )
            if isinstance(allowed[name], int):
                checked[name] = check_integer(name, value, 1 - allow_zero, min(maximum, 10**7))
            else:
                checked[name] = check_number(name, value, maximum, allow_zero)
        return replace(self, **checked)


HYPERPARAMETERS: dict[str, Field] = {x.name: x for x in fields(LearningSettings) if x.metadata}


def get_default_hyperparameters(model: str) -> dict[str, float]:
    if model not in MODELS:
        raise InputError(f"there is no model {model!r}; choose from {', '.join(MODELS)}")
    defaults = {name: x.metadata["defaults"] for name, x in HYPERPARAMETERS.items()}
    return {name: by_model[model] for name, by_model in defaults.items() if model in by_model}

"""What distinguishes the three models: how each learns, and which sampler it runs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stepseg.inference.bag_problem import build_once_problem, build_paper_problem
from stepseg.inference.problem import LogLikelihoods, Problem, TemporalModel
from stepseg.inference.repeats_problem import build_repeats_problem
from stepseg.inference.runner import SamplingSettings
from stepseg.learning.paper import learn_paper_steps
from stepseg.learning.partial_labels import PartialLabels
from stepseg.learning.pipeline import learn_steps
from stepseg.learning.settings import LearningSettings
from stepseg.learning.step_model import LearningResult


class Recipe(NamedTuple):
    learn: Callable[[list[np.ndarray], PartialLabels | None, LearningSettings], LearningResult]
    build_problem: Callable[[LogLikelihoods, TemporalModel, SamplingSettings], Problem]


RECIPES = {
    "repeats": Recipe(learn_steps, build_repeats_problem),
    "once": Recipe(learn_steps, build_once_problem),
    "paper": Recipe(learn_paper_steps, build_paper_problem),
}

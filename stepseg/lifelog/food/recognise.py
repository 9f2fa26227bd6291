"""Tell meals from other photos, and name their dishes, with no training."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import softmax

from stepseg.lifelog.food.dishes import load_dishes
from stepseg.lifelog.networks.encoder import LOGIT_BIAS, LOGIT_SCALE
from stepseg.lifelog.networks.prompts import stored_vectors

DISH_PROMPT = "a photo of {}, a type of food."
# A photo is a meal only if the dishes, together, describe it better than all of these do.
OTHER_SUBJECTS = (
    "a person", "people", "a child", "a baby", "a selfie", "people talking at a table", "a crowd",
    "a dog", "a cat", "an animal", "a bird", "a landscape", "a beach", "snow", "a street",
    "a building", "a room", "an office", "a kitchen", "a shop", "a market stall", "a car",
    "a bicycle", "a boat", "a sport", "a plant", "flowers", "a computer screen", "a screenshot",
    "a document", "a menu", "a sign", "a toy", "clothes", "furniture", "an empty plate",
    "a drawing", "an object", "a blank wall", "darkness",
)  # fmt: skip
OTHER_PROMPT = "a photo of {}."
MIN_LOGIT = -7.0  # Below it, no dish fits, however badly the other subjects do.


class Recognised(NamedTuple):
    is_food: Bool[np.ndarray, " photos"]
    probabilities: Float[np.ndarray, "photos dishes"]  # In the order of `load_dishes`.


def meal_sentences() -> list[str]:
    """The dishes, and then the other subjects."""
    return [
        *map(DISH_PROMPT.format, load_dishes().index),
        *map(OTHER_PROMPT.format, OTHER_SUBJECTS),
    ]


def recognise(vectors: Float[np.ndarray, "photos width"]) -> Recognised:
    logits = LOGIT_SCALE * vectors @ stored_vectors("meals").T + LOGIT_BIAS
    of_dishes = logits[:, : len(load_dishes())]
    food_share = softmax(logits, axis=1)[:, : len(load_dishes())].sum(axis=1)
    is_food = (food_share > 0.5) & (of_dishes.max(axis=1) > MIN_LOGIT)
    return Recognised(is_food, softmax(of_dishes.astype(float), axis=1))

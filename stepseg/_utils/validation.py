"""Checks of scalar arguments."""

import math
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np

from stepseg.errors import InputError

RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None


def check_integer(name: str, value: object, minimum: int, maximum: int) -> int:
    if not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        raise InputError(f"{name} must be an integer from {minimum} to {maximum:,}, got {value!r}")
    return int(value)


def check_number(
    name: str, value: object, maximum: float = math.inf, allow_zero: bool = False
) -> float:
    number = float(value) if isinstance(value, Real) else math.nan
    if not (0 < number <= maximum or (allow_zero and number == 0)) or math.isinf(number):
        bound = f", and at most {maximum:g}" if maximum < math.inf else ""
        sign = "non-negative" if allow_zero else "positive"
        raise InputError(f"{name} must be a {sign} number{bound}, got {value!r}")
    return number


def resolve_seed(random_state: RandomState) -> int:
    """An integer is the seed. Otherwise draw one; None means NumPy's global generator."""
    if random_state is None or isinstance(
        random_state, np.random.RandomState | np.random.Generator
    ):
        return int((random_state or np.random).random() * 2**32)
    return check_integer("the seed (random_state)", random_state, 0, 2**32 - 1)

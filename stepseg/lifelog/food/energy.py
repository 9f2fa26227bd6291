"""Energy a day, with a range, and the change of weight that it implies."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stepseg.errors import InputError
from stepseg.lifelog.food.dishes import load_dishes
from stepseg.lifelog.food.meals import Meal

KCAL_PER_KG = 7700
RESTING_KCAL_PER_KG = 10  # In Mifflin-St Jeor: a kilogram gained burns this much more a day.
USUAL_ACTIVITY = 1.6
N_SAMPLES = 2000
# Assumed, as standard deviations of logs. An appetite holds for every meal, so it does not
# average out over days.
PORTION_SPREAD, APPETITE_SPREAD = 0.35, 0.2


class Estimate(NamedTuple):
    value: float
    low: float  # The 80% range.
    high: float


class Burn(NamedTuple):
    kcal: float  # A day.
    spread: float  # Of its log.
    basis: str


TYPICAL_BURN = Burn(2400, 0.2, "a typical adult")


def stated_burn(kcal: float) -> Burn:
    _check_range("the burn", kcal, 800, 10_000, " kcal a day")
    return Burn(kcal, 0.05, "as given")


def estimated_burn(
    kg: float, cm: float, age: float, sex: str | None, activity: float = USUAL_ACTIVITY
) -> Burn:
    """Mifflin-St Jeor's resting energy, times a physical activity level.

    >>> estimated_burn(80, 180, 40, "male", activity=1.5).kcal
    2595.0
    """
    _check_range("the weight", kg, 25, 400, " kg")
    _check_range("the height", cm, 100, 250, " cm")
    _check_range("the age", age, 15, 120, " years")
    _check_range("the activity level", activity, 1.1, 2.6, "")
    constant = {"male": 5, "female": -161, None: -78}[sex]
    resting = RESTING_KCAL_PER_KG * kg + 6.25 * cm - 5 * age + constant
    return Burn(resting * activity, 0.12, "Mifflin-St Jeor")


def _check_range(name: str, value: float, low: float, high: float, unit: str) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} must be from {low} to {high}{unit}, not {value:g}")


def balance(kcal_over_burn: np.ndarray | float, days: int) -> np.ndarray | float:
    """Kilograms after ``days`` of one daily surplus. The burn follows the weight, and slows it."""
    extra_burn = RESTING_KCAL_PER_KG * USUAL_ACTIVITY
    return kcal_over_burn / extra_burn * -np.expm1(-extra_burn * days / KCAL_PER_KG)


class Energy(NamedTuple):
    days: dict[date, Estimate]  # Only days with a meal: the others are unknown.
    paper_kg: float  # Subtask 3: everything eaten is gained.
    balance_kg: Estimate | None  # Over the days with a meal; None if there are none.


def estimate_energy(meals: Sequence[Meal], burn: Burn = TYPICAL_BURN, seed: int = 0) -> Energy:
    rng = np.random.default_rng(seed)
    portions = load_dishes().kcal.to_numpy()
    appetite = rng.lognormal(0, APPETITE_SPREAD, N_SAMPLES)
    kcal: dict[date, float] = {}
    samples: dict[date, np.ndarray] = {}
    for meal in meals:
        if meal.time:
            day = meal.time.date()
            dish = rng.choice(portions, N_SAMPLES, p=meal.probabilities)
            eaten = dish * appetite * rng.lognormal(0, PORTION_SPREAD, N_SAMPLES)
            kcal[day], samples[day] = kcal.get(day, 0) + meal.kcal, samples.get(day, 0) + eaten
    paper_kg = sum(meal.kcal for meal in meals) / KCAL_PER_KG
    if not kcal:
        return Energy({}, paper_kg, None)
    burned = burn.kcal * rng.lognormal(0, burn.spread, N_SAMPLES)
    change = _estimate(
        float(balance(sum(kcal.values()) / len(kcal) - burn.kcal, len(kcal))),
        np.asarray(balance(sum(samples.values()) / len(kcal) - burned, len(kcal))),
    )
    return Energy(
        {day: _estimate(kcal[day], samples[day]) for day in sorted(kcal)}, paper_kg, change
    )


def _estimate(value: float, samples: Float[np.ndarray, " samples"]) -> Estimate:
    low, high = np.quantile(samples, [0.1, 0.9]).tolist()
    return Estimate(value, min(low, value), max(high, value))

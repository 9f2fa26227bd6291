"""The NumPyro model: each person has five scales, drawn around those of the population."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from stepseg._utils.arrays import AnyArray
from stepseg.lifelog.forecast.filtering import Series, run_filter

# Standard deviations of the log drift, trend, swing, noise and odds of a copy.
POPULATION_SPREAD = np.array([0.4, 0.6, 0.3, 0.4, 0.8])
PERSON_SPREAD = np.array([0.7, 1.3, 0.4, 0.7, 1.5])


def pooled_model(people: Sequence[Series], prior_centre: AnyArray) -> None:
    """The states are integrated out, so any NumPyro sampler sees five numbers a person.

    ``prior_centre`` is the log of `Dynamics.scales`.
    """
    population = numpyro.sample(
        "population", dist.Normal(prior_centre, POPULATION_SPREAD).to_event(1)
    )
    with numpyro.plate("people", len(people)):
        log_scales = numpyro.sample("log_scales", person_given(population))
    scales = jnp.exp(log_scales)
    for person, series in enumerate(people):
        belief = run_filter(scales[person, :, None], series)
        numpyro.factor(f"values_{person}", belief.log_likelihood[0])


def person_given(population: AnyArray) -> dist.Distribution:
    return dist.Normal(population, PERSON_SPREAD).to_event(1)


def population_given(
    prior_centre: AnyArray, total: AnyArray, n_people: AnyArray | int
) -> tuple[AnyArray, AnyArray]:
    """The conjugate mean and spread, from the sum of the people's log scales."""
    variance = 1 / (POPULATION_SPREAD**-2 + n_people * PERSON_SPREAD**-2)
    mean = variance * (prior_centre / POPULATION_SPREAD**2 + total / PERSON_SPREAD**2)
    return mean, variance**0.5

"""The dishes that can be recognised, and the energy in a portion of each.

``dishes.csv`` has a row for each food in a dish. Energy and the default portion are from the USDA's
FNDDS 2021-2023, which is in the public domain. The choice of food is model-labelled; ``match`` is
``nearest`` where FNDDS has no such dish.
"""

from functools import cache
from importlib.resources import files

import pandas as pd


def read_foods() -> pd.DataFrame:
    with (files(__package__) / "dishes.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file, dtype={"fndds_code": str, "food101": bool})


@cache
def load_dishes() -> pd.DataFrame:
    """By name: ``kcal`` in a portion, the ``fndds_codes``, and whether it is in Food-101.

    >>> int(load_dishes().kcal["apple pie"])
    444
    """
    foods = read_foods().assign(kcal=lambda table: table.kcal_per_100g * table.grams / 100)
    return foods.groupby("dish", sort=False).agg(
        kcal=("kcal", "sum"), fndds_codes=("fndds_code", list), food101=("food101", "first")
    )

import json
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stepseg.cli import main
from stepseg.lifelog.food import energy
from stepseg.lifelog.food.dishes import load_dishes, read_foods
from stepseg.lifelog.food.meals import Photo, group_meals

NOON = datetime(2024, 3, 1, 12)


def meals(*shots):
    """Each shot is (minutes after noon or None, dish, which of several unlike vectors)."""
    photos = [
        Photo(
            Path(f"{place}.jpg"),
            None if at is None else NOON + timedelta(minutes=at),
            np.eye(9)[look],
        )
        for place, (at, _, look) in enumerate(shots)
    ]
    return group_meals(
        photos, np.array([load_dishes().index == dish for _, dish, _ in shots], float)
    )


def test_the_table_has_food101s_names_and_fndds_figures(shared_data):
    folder, dishes = shared_data / "lifelog", load_dishes()
    names = (folder / "food101" / "classes.txt").read_text().replace("_", " ").splitlines()
    assert sorted(dishes.index[dishes.food101]) == sorted(names)
    ours = read_foods()
    codes = ours.fndds_code.astype(int)
    foods = pd.read_csv(folder / "fndds" / "foods.csv", index_col=0).loc[codes]
    portions = pd.read_csv(folder / "fndds" / "portions.csv", index_col=0)
    defaults = portions[portions.portion == "Quantity not specified"].grams[codes]
    assert ours.kcal_per_100g.tolist() == foods.kcal_per_100g.tolist()
    assert ours.fndds_description.tolist() == foods.description.tolist()
    assert ours.grams.tolist() == defaults.tolist() and ours.grams.min() > 0


def test_a_meal_shot_twice_counts_once():
    found = meals(
        (0, "pizza", 0),
        (20, "pizza", 1),  # From another side.
        (21, "lasagna", 1),  # The same plate, named otherwise.
        (25, "tiramisu", 2),
        (420, "pizza", 0),  # Dinner.
        (None, "tiramisu", 2),  # A copy that lost its time.
        (None, "tiramisu", 3),
    )
    assert [(meal.dish, [int(photo.path.stem) for photo in meal.photos]) for meal in found] == [
        ("pizza", [0, 1, 2]),
        ("tiramisu", [3, 5]),
        ("pizza", [4]),
        ("tiramisu", [6]),
    ]


def test_a_day_without_photos_is_unknown_not_a_fast():
    pizza = 2.66 * 238
    adjacent, apart = (
        energy.estimate_energy(meals((0, "pizza", 0), (days * 1440, "pizza", 0)))
        for days in (1, 30)
    )
    assert list(apart.days) == [date(2024, 3, 1), date(2024, 3, 31)]
    assert apart.balance_kg == adjacent.balance_kg
    assert apart.balance_kg.value == pytest.approx(2 * (pizza - 2400) / 7700, rel=0.01)
    assert apart.paper_kg == pytest.approx(2 * pizza / 7700)
    spread = np.exp(1.2816 * np.hypot(energy.PORTION_SPREAD, energy.APPETITE_SPREAD))
    assert apart.days[NOON.date()] == pytest.approx(
        (pizza, pizza / spread, pizza * spread), rel=0.05
    )


def test_the_balance_matches_a_day_by_day_simulation():
    kg = 80.0
    intake = energy.estimated_burn(kg, 180, 40, "male").kcal + 300
    for _ in range(365):
        kg += (intake - energy.estimated_burn(kg, 180, 40, "male").kcal) / 7700
    assert energy.balance(300, 365) == pytest.approx(kg - 80, rel=0.002)


@pytest.mark.parametrize("options", [["--weight=80"], ["--burn=5"], ["--burn=2000", "--age=30"]])
def test_an_unusable_burn_is_refused_before_any_photo_is_read(tmp_path, capsys, options):
    assert main(["lifelog", "calories", str(tmp_path), *options]) == 1
    assert "burn" in capsys.readouterr().err


def test_a_folder_of_real_photos(shared_data, tmp_path, capsys):
    pytest.importorskip("onnxruntime")
    from PIL import Image, ImageOps

    def photo(folder):
        return Image.open(min((shared_data / "lifelog" / folder).glob("*.jpg")))

    pizza = photo("food101/images/pizza")
    pizza.save(tmp_path / "IMG_20240301_120000.jpg")
    ImageOps.mirror(pizza).save(tmp_path / "IMG_20240301_120200.jpg")
    photo("flickr8k/images").save(tmp_path / "IMG_20240302_120000.jpg")
    photo("food101/images/hamburger").save(tmp_path / "IMG_20240303_190000.jpg")
    (tmp_path / "broken.jpg").write_text("not a photo")

    assert main(["lifelog", "calories", str(tmp_path), "--burn=2000", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [(x["dish"], len(x["photos"])) for x in report["meals"]] == [
        ("pizza", 2),
        ("hamburger", 1),
    ]
    assert [day["kcal"] for day in report["days"]] == [633, 418]
    assert report["unknown_days"] == ["2024-03-02"]
    assert report["not_food"] == ["IMG_20240302_120000.jpg"] and len(report["unreadable"]) == 1
    assert report["balance"]["change"] == pytest.approx((633 + 418 - 4000) / 7700, abs=0.002)

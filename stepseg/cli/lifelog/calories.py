"""`stepseg lifelog calories`"""

import argparse
import json
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stepseg._utils.formatting import sanitise_for_terminal
from stepseg.errors import InputError

if TYPE_CHECKING:
    from stepseg.lifelog.food.energy import Burn
    from stepseg.lifelog.food.meals import Diary


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("calories", help="estimate energy and weight change from photos")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="photos of one person's meals")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add = parser.add_argument_group("what the person burns (a typical adult's, unless given)")
    add.add_argument("--burn", type=float, metavar="KCAL", help="a day, as a tracker reports it")
    add.add_argument("--weight", type=float, metavar="KG")
    add.add_argument("--height", type=float, metavar="CM")
    add.add_argument("--age", type=float, metavar="YEARS")
    add.add_argument("--sex", choices=("female", "male"))
    add.add_argument("--activity", type=float, help="1.4 is sedentary, 2 very active (1.6)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from stepseg.lifelog.food.meals import read_diary

    burn = _burn(args)
    report = _report(read_diary(args.folder), burn, args.folder)
    print(json.dumps(report) if args.json else sanitise_for_terminal("\n".join(_lines(report))))


def _burn(args: argparse.Namespace) -> "Burn":
    from stepseg.lifelog.food import energy

    body = (args.weight, args.height, args.age)
    if all(x is None for x in (*body, args.sex, args.activity)):
        return energy.TYPICAL_BURN if args.burn is None else energy.stated_burn(args.burn)
    if args.burn is not None or None in body:
        raise InputError("give either --burn alone, or all of --weight, --height and --age")
    activity = energy.USUAL_ACTIVITY if args.activity is None else args.activity
    return energy.estimated_burn(*body, args.sex, activity)


def _report(diary: "Diary", burn: "Burn", folder: Path) -> dict[str, Any]:
    from stepseg.lifelog.food.dishes import load_dishes
    from stepseg.lifelog.food.energy import estimate_energy

    days, paper_kg, change = estimate_energy(diary.meals, burn)
    gaps = (
        day + timedelta(n) for day, later in pairwise(days) for n in range(1, (later - day).days)
    )
    return {
        "meals": [
            {
                "time": meal.time and meal.time.isoformat(),
                "dish": meal.dish,
                "probability": round(float(meal.probabilities.max()), 3),
                "kcal": round(meal.kcal),
                "fndds_codes": load_dishes().fndds_codes[meal.dish],
                "photos": [photo.path.relative_to(folder).as_posix() for photo in meal.photos],
            }
            for meal in diary.meals
        ],
        "days": [
            {"date": str(day), **dict(zip(("kcal", "low", "high"), map(round, x), strict=True))}
            for day, x in days.items()
        ],
        "unknown_days": list(map(str, gaps)),
        "burn": {"kcal": round(burn.kcal), "basis": burn.basis},
        "paper": {"change": round(paper_kg, 3), "unit": "kg"},
        "balance": change
        and {
            **{k: round(x, 3) for k, x in zip(("change", "low", "high"), change, strict=True)},
            "unit": "kg",
            "days": len(days),
            "days_under_half_the_burn": sum(x.value < burn.kcal / 2 for x in days.values()),
        },
        "not_food": [photo.path.relative_to(folder).as_posix() for photo in diary.not_food],
        "unreadable": diary.unreadable,
    }


def _lines(report: dict[str, Any]) -> list[str]:
    dishes: dict[str, list[str]] = {}
    for meal in report["meals"]:
        dishes.setdefault((meal["time"] or "")[:10], []).append(meal["dish"])
    lines = [
        f"{day['date']}  {day['kcal']:5} kcal ({day['low']} to {day['high']})  "
        + ", ".join(dishes[day["date"]])
        for day in report["days"]
    ]
    lines += [
        f"undated     {meal['kcal']:5} kcal  {meal['dish']}  {meal['photos'][0]}"
        for meal in report["meals"]
        if not meal["time"]
    ]
    photos = sum(len(meal["photos"]) for meal in report["meals"])
    lines += [
        f"Meals: {len(report['meals'])}. Their photos: {photos}. Not food: "
        f"{len(report['not_food'])}. Days between with no meal, so unknown: "
        f"{len(report['unknown_days'])}.",
        *(f"Skipped {message}" for message in report["unreadable"]),
    ]
    if not report["meals"]:
        return lines
    lines.append(
        f"The paper's rule, in which nothing is burned: {report['paper']['change']:+.2f} kg"
    )
    balance, burn = report["balance"], report["burn"]
    if not balance:
        return [*lines, "No energy balance: no photo of a meal says when it was taken."]
    lines.append(
        f"Energy balance over the days with a meal ({balance['days']}), if the photos show all "
        f"that was eaten: {balance['change']:+.2f} kg (80% range {balance['low']:+.2f} to "
        f"{balance['high']:+.2f}), burning {burn['kcal']} kcal a day ({burn['basis']})"
    )
    if short := balance["days_under_half_the_burn"]:
        lines.append(
            f"On {short} of those days the photos hold under half of the burn. Meals are probably "
            "missing, which makes the balance too low."
        )
    return lines

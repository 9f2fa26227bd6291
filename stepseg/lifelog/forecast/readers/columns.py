"""Find the columns of a table of weights or runs by their names."""

from collections.abc import Iterable

from stepseg.lifelog.forecast.readers.amounts import KG, KM, SECONDS, words

# For each role, its names from the best to the worst, without their units.
NAMES = {
    "date": "date, start time, start date, activity date, workout date, date time, datetime, "
    "start date local, measurement date, time of measurement, timestamp, time stamp, start, day, "
    "datum, dato, when, time",
    "sent": "timestamp, time stamp",
    "clock": "time, time of day",
    "person": "person, participant, participant id, person id, subject, subject id, athlete, "
    "user, user id, runner, who",
    "name": "name, id",
    "weight": "weight, body weight, bodyweight, body mass, mass, wt, gewicht, vekt, poids, peso, "
    "morning weight, scale weight, current weight, my weight",
    "pounds": "lb, lbs, pounds",
    "weight unit": "weight unit, weight units, unit, units",
    "bmi": "bmi",
    "distance": "distance, total distance, dist, length",
    "distance unit": "distance unit, distance units, unit, units",
    "duration": "active duration, moving time, active time, duration, workout time, total time, "
    "elapsed time, time",
    "pace": "pace, average pace, avg pace",
    "activity": "activity name, activity type, type, activity, sport, exercise",
    "treadmill": "treadmill, indoor",
}
_UNITS = {"weight": KG, "distance": KM, "duration": SECONDS, "pace": KM | SECONDS}
_FILLERS = {"in", "per", "hh", "mm", "ss", "dd", "yy", "yyyy", "utc", "hms"}


def find_columns(header: Iterable[str]) -> dict[str, str]:
    """The column that plays each role. A bare unit, such as ``kg`` or ``miles``, names its own.

    >>> find_columns(["Date", "Goal weight", "Weight (lbs)"])
    {'date': 'Date', 'weight': 'Weight (lbs)'}
    """
    spelled = {column: words(column) for column in header if len(column) < 60}
    found: dict[str, str] = {}
    for role, names in NAMES.items():
        ignored = _FILLERS | _UNITS.get(role, {}).keys()
        plain: dict[str, str] = {}
        for column, parts in spelled.items():
            name = " ".join(word for word in parts if word not in ignored)
            if name or (role != "pace" and len(parts) == 1 and parts[0] in _UNITS.get(role, ())):
                plain.setdefault(name, column)
        for name in (*names.split(", "), ""):
            is_the_date = role != "date" and plain.get(name) == found.get("date")
            if name in plain and not is_the_date:
                found[role] = plain[name]
                break
    if "activity" in found and "activity type" in map(" ".join, spelled.values()):
        # Beside a type, a name is a title such as "Morning loop".
        found["activity"] = next(c for c, parts in spelled.items() if parts == ["activity", "type"])
    return found


def has_columns(header: Iterable[str], quantity: str) -> bool:
    roles = find_columns(header).keys()
    if quantity == "weight":
        return {"date", "weight"} <= roles
    # Fitbit writes no distance at all for the activities that it detects by itself.
    timed = "duration" in roles and not roles.isdisjoint({"distance", "activity"})
    return "date" in roles and (timed or {"pace", "distance"} <= roles)

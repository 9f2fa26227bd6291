"""Draw each person's recent values, level and forecast."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stepseg.lifelog.forecast.forecaster import Forecaster
from stepseg.lifelog.forecast.logs import DAY

MAX_PANELS = 24
_FAN_POINTS = 5
_BLUE = "#1f62a8"


def save_plot(model: Forecaster, days: int, people: Sequence[int], path: Path) -> None:
    """A panel for each of the first `MAX_PANELS` people. The suffix chooses the format."""
    people = people[:MAX_PANELS]
    columns = math.ceil(math.sqrt(len(people) / 2))
    rows = math.ceil(len(people) / columns)
    width, height = 7.5 * columns, 3.6 * rows
    figure = Figure((width, height))
    # Margins in inches: an automatic layout would draw everything twice.
    figure.subplots_adjust(0.8 / width, 0.5 / height, 1 - 0.2 / width, 1 - 0.4 / height, 0.14, 0.3)
    for place, person in enumerate(people, start=1):
        _draw(figure.add_subplot(rows, columns, place), model, days, person)
    figure.axes[0].legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=4,
        frameon=False,
        fontsize="small",
        borderpad=0,
    )
    figure.savefig(path, dpi=110)


def _draw(axes: Axes, model: Forecaster, days: int, person: int) -> None:
    log = model.logs_[person]
    last = log.rows[-1]
    shown = log.rows[log.rows.day > last.day - max(180, 3 * days) * DAY]
    ahead = np.unique(np.ceil(days * np.linspace(0.01, 1, _FAN_POINTS) ** 1.5).astype(int))
    forecasts = [model.predict(day, person) for day in ahead.tolist()]
    later = last.day + ahead * DAY
    middle, low, high = last.value + np.array([forecast[:3] for forecast in forecasts]).T

    axes.plot(shown.day, shown.value, ".", color="0.35", label="recorded")
    axes.plot([last.day], [forecasts[0].level], "D", color="#c8501e", label="level")
    axes.plot(later, middle, color=_BLUE, label="forecast")
    axes.fill_between(later, low, high, color=_BLUE, alpha=0.18, linewidth=0, label="80% interval")
    axes.set_title(log.name, loc="left", parse_math=False)
    axes.set_ylabel("weight (kg)" if log.quantity == "weight" else "pace (min/km)")
    if log.quantity == "pace":
        axes.yaxis.set_major_formatter(lambda s, _: "{}:{:02}".format(*divmod(round(s), 60)))
    axes.margins(y=0.2)
    axes.spines[["top", "right"]].set_visible(False)
    locator = dates.AutoDateLocator(minticks=3, maxticks=9)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))

"""What the lifelog benchmarks share."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.common import ROOT, make_parser

DATA = ROOT / "lifelog"


def run(measure: Callable[..., dict], description: str | None, **switches: str) -> None:
    """Print ``measure(work, **switches)``; ``work`` is a folder for what it makes."""
    parser = make_parser(description)
    parser.add_argument("--work", type=Path, help="keep indexes here, so a second run is quick")
    for name, meaning in switches.items():
        parser.add_argument(f"--{name}", action="store_true", help=meaning)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = args.work or Path(scratch)
        work.mkdir(parents=True, exist_ok=True)
        figures = measure(work, **{name: getattr(args, name) for name in switches})
    if args.json:
        print(json.dumps(figures))
        return
    for name, value in figures.items():
        print(f"{name:36} {round(value, 3) if isinstance(value, float) else value}")

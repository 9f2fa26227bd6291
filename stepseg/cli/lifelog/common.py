"""What the lifelog commands share."""

import argparse
from pathlib import Path


def add_db(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--db", type=Path, required=True, metavar="PATH", help="the index's file")


def add_ranking(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", type=int, default=10, help="how many moments (default 10)")
    parser.add_argument(
        "--method", choices=("default", "paper"), default="default", help="paper: LIFER 3.0's"
    )

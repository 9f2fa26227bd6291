"""`stepseg lifelog`"""

import argparse

from stepseg.cli.lifelog import calories, forecast, search, topics


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("lifelog", help="search photos; forecast pace and weight")
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (search, topics, forecast, calories):
        module.register(subcommands)

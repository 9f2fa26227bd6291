"""`stepseg rename`"""

import argparse
from pathlib import Path

from stepseg.errors import InputError


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("rename", help="name a run's steps, in all its files")
    parser.add_argument("folder", type=Path, metavar="RUN")
    parser.add_argument(
        "changes",
        nargs="*",
        metavar="STEP=NAME",
        help="as in 0=pour, or the names.csv that the report saves; default: the run's names.csv",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from stepseg.files.names import read_names, rename
    from stepseg.files.output import replacing
    from stepseg.files.run import NAMED_ENTRIES, NAMES, REPORT, read_run
    from stepseg.report.content import Report
    from stepseg.report.page import with_names
    from stepseg.report.tables import write_named_files

    results = read_run(args.folder)
    names, pairs = results.names, []
    for change in args.changes:
        step, is_pair, name = change.partition("=")
        if is_pair and not (change.endswith(".csv") and Path(change).is_file()):
            pairs.append((step, name))
        elif not Path(change).suffix and not Path(change).exists():
            raise InputError(f'{change!r} is not STEP=NAME; write it as 0=pour or 0="take cup"')
        else:
            names = read_names(Path(change), names)
    names = rename(names, pairs, str(args.folder))
    with replacing(args.folder, NAMED_ENTRIES, edited=[NAMES]) as folder:
        write_named_files(folder, Report(results._replace(names=names)))
        if (args.folder / REPORT).exists():
            page = (args.folder / REPORT).read_bytes().decode()
            (folder / REPORT).write_bytes(with_names(page, names).encode())
    print("\n".join(f"{step:4}  {name}" for step, name in enumerate(names)))

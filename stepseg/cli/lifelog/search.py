"""`stepseg lifelog index`, `search` and `serve`"""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from stepseg._utils.formatting import sanitise_for_terminal
from stepseg.cli.lifelog.common import add_db, add_ranking
from stepseg.errors import InputError

if TYPE_CHECKING:
    from stepseg.lifelog.search import Moment, Results


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("index", help="read a folder of photos into an index")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="photos, sidecars and tables")
    add_db(parser)
    parser.add_argument(
        "--table",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a table of captions, metadata or concepts; those in FOLDER are found without it",
    )
    parser.add_argument("--no-ocr", action="store_true", help="leave reading text for a later run")
    parser.set_defaults(run=index)

    parser = commands.add_parser("search", help="find moments from a sentence or a photo")
    parser.add_argument("query", nargs="*", metavar="QUERY", help="words, or a photo")
    add_db(parser)
    add_ranking(parser)
    parser.add_argument("--json", action="store_true", help="print a list of moments as JSON")
    parser.add_argument("--like", metavar="PHOTO", help="find photos like this one")
    parser.add_argument("--literal", action="store_true", help="read no filters from QUERY")
    for name, metavar, meaning in (
        ("filter", "TEXT", "such as Friday, 2015-03 or 'in Dublin'; replaces QUERY's of its kind"),
        ("right", "IMAGE", "a result that fits; repeat for more"),
        ("wrong", "IMAGE", "a result that does not; repeat for more"),
    ):
        parser.add_argument(f"--{name}", action="append", default=[], metavar=metavar, help=meaning)
    parser.set_defaults(run=search)

    parser = commands.add_parser("serve", help="search in a browser, on this computer alone")
    add_db(parser)
    parser.add_argument("--port", type=int, default=8765, help="default 8765; 0 takes any free one")
    parser.set_defaults(run=serve)


def index(args: argparse.Namespace) -> None:
    from stepseg.lifelog.indexing import IndexReport, index_folder

    ocr = not args.no_ocr

    def announce(report: IndexReport) -> None:
        rest = " Text in photos is read next; if you stop that, a later run carries on."
        print(
            sanitise_for_terminal(
                f"{report}\nSearch works now.{rest if ocr and report.embedded else ''}"
            )
        )
        sys.stdout.flush()

    index_folder(
        args.folder,
        args.db,
        tables=args.table,
        ocr=ocr,
        progress=True,
        on_searchable=announce,
    )


def search(args: argparse.Namespace) -> None:
    from stepseg.lifelog.photos.names import IMAGE_SUFFIX
    from stepseg.lifelog.search import Lifelog
    from stepseg.lifelog.search.results import as_json

    sentence, like = " ".join(args.query), args.like
    is_photo = IMAGE_SUFFIX.search(sentence) and (os.path.isfile(sentence) or " " not in sentence)  # noqa: PTH113
    if is_photo and not args.literal:
        if like:
            raise InputError("QUERY and --like are both photos; give one of them")
        sentence, like = "", sentence
    with Lifelog(args.db) as lifelog:
        results = lifelog.search(
            sentence,
            args.n,
            filters=args.filter,
            literal=args.literal,
            like=like,
            right=args.right,
            wrong=args.wrong,
            method=args.method,
        )
    if reading := _reading(results):
        print(sanitise_for_terminal(reading), file=sys.stderr if args.json else sys.stdout)
    if args.json:
        print(json.dumps([as_json(moment) for moment in results], indent=1))
    else:
        for rank, moment in enumerate(results, start=1):
            print(sanitise_for_terminal(f"{rank:2}. {_describe(moment)}"))


def _reading(results: "Results") -> str:
    query = results.query
    parts = {
        "Filters": "; ".join(map(str, query.filters)),
        "Without": "; ".join(query.excluded),
        "After": query.earlier,
        "Before": query.later,
    }
    lines = [f"{name}: {value}" for name, value in parts.items() if value]
    if lines and query.text:
        lines.insert(0, f"Looking for: {query.text}")
    return "\n".join(filter(None, [*lines, results.note]))


def _describe(moment: "Moment") -> str:
    photo = moment.photo
    when = "undated"
    if moment.start:
        clocks = dict.fromkeys(f"{time:%H:%M}" for time in (moment.start, moment.end))
        when = f"{moment.start:%a %Y-%m-%d} {'-'.join(clocks)}"
    caption = photo.caption[:160] + "..." * (len(photo.caption) > 160)
    size = f"({moment.size} photos)" if moment.size > 1 else ""
    parts = (str(photo.path or photo.image), size, photo.place, caption)
    return f"{when:26} {moment.score:z6.1f}  " + "  ".join(filter(None, parts))


def serve(args: argparse.Namespace) -> None:
    from stepseg.lifelog.search import Lifelog
    from stepseg.lifelog.web.server import LifelogServer

    with Lifelog(args.db) as lifelog, LifelogServer(lifelog, args.port) as server:
        lifelog.warm_up()
        print(f"Open {server.url} in a browser. Ctrl-C stops the server.", flush=True)
        server.serve_forever()

"""`stepseg lifelog topics` and `score`"""

import argparse
import json
import sys
from pathlib import Path

from stepseg.cli.lifelog.common import add_db, add_ranking
from stepseg.errors import InputError


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("topics", help="answer a file of topics, and print a submission")
    parser.add_argument("topics", type=Path, metavar="TOPICS", help="JSON, XML or a table")
    add_db(parser)
    add_ranking(parser)
    parser.set_defaults(run=answer)

    parser = commands.add_parser("score", help="P@10, cluster recall and F1@10 of a submission")
    parser.add_argument("submission", type=Path, metavar="SUBMISSION", help="topic, image, ...")
    parser.add_argument("truth", type=Path, metavar="TRUTH", help="topic, image, cluster")
    parser.add_argument("--clusters", type=Path, metavar="FILE", help="topic, cluster")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(run=score)


def answer(args: argparse.Namespace) -> None:
    from stepseg.lifelog.evaluation.submission import format_submission
    from stepseg.lifelog.evaluation.topics import read_topics
    from stepseg.lifelog.search import Lifelog

    topics, run = read_topics(args.topics), {}
    with Lifelog(args.db) as lifelog:
        for topic, query in topics.items():
            try:
                results = lifelog.search(query, args.n, method=args.method)
            except InputError as error:
                raise InputError(f"{args.topics}: topic {topic}: {error}") from error
            run[topic] = [moment.image for moment in results]
            if results.note:
                print(f"Topic {topic}: {results.note}", file=sys.stderr)
    print(format_submission(run), end="")


def score(args: argparse.Namespace) -> None:
    from stepseg.lifelog.evaluation import submission

    run, truth = submission.read_submission(args.submission), submission.read_truth(args.truth)
    if not run.keys() & truth.keys():
        raise InputError(f"{args.submission}: has none of {args.truth}'s topics; check both files")
    for problem, topics in (
        ("Not in the ground truth, and left out", [x for x in run if x not in truth]),
        ("Not answered, and scored 0", [x for x in truth if x not in run]),
    ):
        if topics:
            print(f"{problem}: topics {', '.join(topics)}", file=sys.stderr)
    clusters = submission.read_clusters(args.clusters) if args.clusters else None
    scores = submission.score_run(run, truth, clusters)
    mean = submission.mean_scores(scores)
    if args.json:
        by_topic = {topic: values._asdict() for topic, values in scores.items()}
        print(json.dumps(mean._asdict() | {"topics": by_topic}))
        return
    print(f"{'topic':8} {'P@10':>6} {'CR@10':>6} {'F1@10':>6}")
    for topic, values in (*scores.items(), ("mean", mean)):
        print(f"{topic:8}", *(f"{value:6.3f}" for value in values))

"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import argparse
import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence

import platformdirs

from stepseg._utils.formatting import sanitise_for_terminal
from stepseg.cli import (
    apply,
    demo,
    diagnose,
    evaluate,
    export,
    extract,
    lifelog,
    rename,
    score,
    segment,
)
from stepseg.errors import InputError

COMMANDS = (demo, segment, apply, score, evaluate, extract, diagnose, rename, export, lifelog)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # It would double the time of `--help`.

        print(f"stepseg {version('stepseg')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="stepseg", description="Find structure in recordings of people, without labels."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        command.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    # JAX reads these when it is imported. A second run then skips nearly all compiling.
    cache = platformdirs.user_cache_path("stepseg") / "compiled"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # JAX would take three quarters of a GPU's memory, from other runs and the video encoder.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # Searching the libraries' million objects for cycles again and again as they load is slow.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    usual_hook, sys.unraisablehook = sys.unraisablehook, _repeat_interrupt
    try:
        args.run(args)
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError, MemoryError) as error:
        print(f"stepseg: error: {sanitise_for_terminal(_cause(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        sys.unraisablehook = usual_hook
    return 0


def _repeat_interrupt(ignored: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in JAX's garbage collection, and the command would go on."""
    if ignored.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(ignored)


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory; give fewer recordings at a time"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines())

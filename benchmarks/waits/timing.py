"""Time a feature through one interface. Each gives cold seconds, warm seconds and peak GB."""

import json
import multiprocessing
import os
import re
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

SENTENCES = [f"{x} with friends" for x in ("pizza", "coffee", "a walk", "a train", "the beach")]
_TWO_CALLS = """
import time, warnings
from pathlib import Path
import numpy as np
warnings.simplefilter("ignore")
{}
for _ in range(2):
    {}
    print(time.time())
"""


class SkippedError(Exception):
    """The row cannot be measured on this installation."""


def with_caches_in(folder):
    """An environment whose compiled code and video features are kept in ``folder``."""
    usual_cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    environment = {"HF_HOME": str(usual_cache / "huggingface"), **os.environ}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    return environment | {"XDG_CACHE_HOME": str(folder)}


@contextmanager
def started(arguments, out, peaks):
    """Python in a new process. Its peak memory in GB joins ``peaks`` when it has ended."""
    with (out / "errors.txt").open("w+") as errors:
        options = {"env": with_caches_in(out / "cache"), "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, *arguments], stderr=errors, **options) as process:
            yield process
            _, status, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(status) not in (0, -signal.SIGTERM):
            raise RuntimeError(f"{arguments} failed:\n{Path(errors.name).read_text()[-2000:]}")
    peaks.append(usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024))


def run_command(feature, places, out):
    arguments = [word.format(**places) for word in shlex.split(feature.command)]
    seconds, peaks = [], []
    for _ in range(2):
        start = time.perf_counter()
        with started(["-m", "stepseg", *arguments], out, peaks) as process:
            process.stdout.read()
        seconds.append(time.perf_counter() - start)
    return *seconds, max(peaks)


def run_python(feature, places, out):
    program, peaks, start = _TWO_CALLS.format(*feature.python).format(**places), [], time.time()
    with started(["-c", program], out, peaks) as process:
        lines = process.stdout.read().split()
    first, second = map(float, lines[-2:])
    return first - start, second - first, max(peaks)


def ask_server(_, places, out):
    serve = ["-m", "stepseg", "lifelog", "serve", "--db", f"{places['i']}/life.db", "--port", "0"]
    opener, seconds, peaks = build_opener(ProxyHandler({})), [], []
    start = time.perf_counter()
    with started(serve, out, peaks) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            for sentence in SENTENCES:
                opener.open(f"{url}api/search", json.dumps({"query": sentence}).encode()).read()
                seconds.append(time.perf_counter() - start)
                start = time.perf_counter()
        finally:
            os.kill(server.pid, signal.SIGTERM)
    return seconds[0], statistics.median(seconds[1:]), max(peaks)


def open_report(_, places, out):
    """Cold is a new browser's time to draw the page, and warm its time to redraw after a zoom."""
    if not (find_spec("playwright") and shutil.which("chromium")):
        raise SkippedError("needs playwright, and chromium on PATH")
    return *in_own_process(_draw_report, Path(places["i"], "run", "report.html")), None


def _draw_report(path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page, seconds, start = browser.new_context(offline=True).new_page(), [], time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector(".row canvas:not([width='0'])")
        for zoom in range(1, 7):
            page.evaluate("new Promise(requestAnimationFrame)")
            seconds.append(time.perf_counter() - start)
            start = time.perf_counter()
            page.fill("#zoom", f"0.{zoom}")
    return seconds[0], statistics.median(seconds[1:])


def in_own_process(function, *arguments):
    """This process must stay small, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()

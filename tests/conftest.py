import os
import re
import shlex
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import settings

from stepseg.cli import build_parser, main
from stepseg.files.output import replacing
from stepseg.files.run import ENTRIES, Labelled, Run, write_results
from stepseg.report.content import Report
from stepseg.report.page import write_report
from stepseg.report.tables import write_named_files

ROOT = Path(__file__).parent.parent
SHARED_DATA = ROOT.parent / "shared" / "data"

# Workers and subprocesses share what they compile, and stay out of the user's cache. JAX reads
# these when it is imported, which none of the imports above does.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(ROOT / ".pytest_cache" / "compiled"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # They share a GPU too.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")  # Only tests that ask for them use more than one.
if version("jaxlib").startswith("0.10."):  # It saves two fifths of the compilation time.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return SHARED_DATA


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    def assert_error(self, *words):
        """The command failed with one line that holds all the words."""
        assert self.code == 1
        assert self.err.count("\n") == 1
        for word in words:
            assert str(word) in self.err


@pytest.fixture
def stepseg(capsys):
    def run(*args):
        capsys.readouterr()
        return Outcome(main([str(arg) for arg in args]), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A fitted run, with its features and truth. Tests that change it work on a copy."""
    folder = tmp_path_factory.mktemp("demo")
    assert main(["demo", "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def demo_model(demo):
    from stepseg import StepSegmenter

    return StepSegmenter(6).fit([np.load(path) for path in sorted((demo / "features").iterdir())])


@pytest.fixture
def run_examples(stepseg, tmp_path, monkeypatch):
    """Runs a page's stepseg commands and Python in order, in ``tmp_path``."""

    def run(page, variables=None, before=lambda command: None, edit=lambda code: code):
        monkeypatch.chdir(tmp_path)
        text = (ROOT / page).read_text("utf-8")
        blocks = re.findall(r"^```(\w*)\n(.*?)^```", edit(text), re.DOTALL | re.MULTILINE)
        variables = dict(variables or {})
        assert {language for language, _ in blocks} & {"sh", "python"}
        for language, code in blocks:
            assert language in ("sh", "python", "text")
            if language == "python":
                exec(code, variables)
            for line in re.findall(r"^stepseg (.*)", code, re.MULTILINE):
                before(command := shlex.split(line, comments=True))
                if command[0] == "lifelog":  # They have tests of their own, with photos and models.
                    build_parser().parse_args(command)
                else:
                    outcome = stepseg(*command)
                    assert outcome.code == 0, f"{line}: {outcome.err}"
        return variables

    return run


@pytest.fixture
def snapshot():
    def read(folder):
        files = (path for path in Path(folder).rglob("*") if path.is_file())
        return {path.relative_to(folder): path.read_bytes() for path in files}

    return read


@pytest.fixture
def make_run(tmp_path):
    """A run folder with given labels, and no fit."""

    def make(labels, names, rate=None, confidence=None, truth=None):
        recordings = [
            Labelled(name, np.array(path), np.ones(len(path)) if confidence is None else confidence)
            for name, path in labels.items()
        ]
        run = Run(recordings, names, len(set(names) - {"background"})).at_rate(rate)
        with replacing(tmp_path / "run", ENTRIES) as folder:
            write_results(folder, run)
            report = Report(run, truth=truth or {})
            write_named_files(folder, report)
            write_report(folder, report)
        return tmp_path / "run"

    return make


@pytest.fixture(scope="module")
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def open_report(chromium):
    """Opens a report offline. A dialog, a script's error or a web request fails the test."""
    context = chromium.new_context(offline=True, viewport={"width": 1200, "height": 900})
    page, faults = context.new_page(), []
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", faults.append)
    page.on("request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or faults.append(r))

    def open_(folder):
        page.goto((folder / "report.html").as_uri())
        page.wait_for_selector(".row canvas:not([width='0'])")
        return page

    yield open_
    context.close()
    assert not faults

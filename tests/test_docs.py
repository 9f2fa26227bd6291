import re
from pathlib import Path

import pytest

from docs.build_api import render_page
from stepseg.cli import build_parser
from stepseg.learning.settings import HYPERPARAMETERS

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", PAGES[ROOT / "docs/python.md"], re.DOTALL)
    exec("\n".join(examples), {})
    assert {path.name for path in tmp_path.iterdir()} == {"model.npz", "diagnostics.png", "run"}


def test_the_priors_examples_run(run_examples):
    assert run_examples("docs/priors.md")["draws"]["probabilities"].shape == (400, 24)


def test_the_api_reference_is_up_to_date():
    assert PAGES[ROOT / "docs/api.md"] == render_page(), "run: python -m docs.build_api"


def list_options(parser):
    for action in parser._actions:
        yield from (name for name in action.option_strings if name.startswith("--"))
        if isinstance(action.choices, dict):
            for command in action.choices.values():
                yield from list_options(command)


def test_every_option_and_hyperparameter_is_documented():
    text = "".join(PAGES.values())
    names = [*list_options(build_parser()), *(f"`{name}`" for name in HYPERPARAMETERS)]
    assert [name for name in names if name not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", PAGES[page])
    assert [target for target in targets if not (page.parent / target).exists()] == []

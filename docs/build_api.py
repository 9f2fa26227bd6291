"""Write docs/api.md from the docstrings: python -m docs.build_api"""

import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path

from stepseg.learning.settings import HYPERPARAMETERS, MODELS

PUBLIC_NAMES = {
    "stepseg": "StepSegmenter InputError ConvergenceWarning DataRepairWarning NoStepsWarning "
    "OutOfDistributionWarning",
    "stepseg.learning.components": "Embedding Emissions",
    "stepseg.inference": "sample_posterior",
    "stepseg.inference.posterior": "PosteriorSample",
    "stepseg.run_writer": "write_run",
    "stepseg.saved": "save_model load_model",
    "stepseg.files.recordings": "read_recordings",
    "stepseg.files.run": "read_run",
    "stepseg.embeddings.video": "configure_encoder",
    "stepseg.files.video.extracted": "write_features",
    "stepseg.metrics": "score compute_all_scores",
    "stepseg.evaluation.dataset": "find_activities",
    "stepseg.evaluation.protocol": "evaluate_activity combine_activities",
    "stepseg.diagnosis": "diagnose",
    "stepseg.intervals": "boundary_intervals",
    "stepseg.groups": "find_groups",
    "stepseg.unusual": "rank_unusual",
    "stepseg.synthetic": "generate",
    "stepseg.models": " ".join(import_module("stepseg.models").__all__),
    "stepseg.inference.repeats": "sweep label_step",
    "stepseg.inference.collapsed": "sweep",
    "stepseg.inference.blocked": "sweep",
    "stepseg.inference.shifts": "sweep",
    "stepseg.inference.reordering": "reorder_steps",
    "stepseg.inference.swaps": "swap_step",
    "stepseg.inference.slice": "slice_step",
}


def format_signature(name, function):
    """Without annotations, whose text depends on the versions of Python and JAX."""
    parameters = [
        x.replace(annotation=x.empty, default=... if callable(x.default) else x.default)
        if x.default is not x.empty
        else x.replace(annotation=x.empty)
        for x in inspect.signature(function).parameters.values()
        if x.name != "self"
    ]
    text = f"{name}{inspect.Signature(parameters)}".replace("=Ellipsis", "=...")
    return f"```text\n{textwrap.fill(text, 100, subsequent_indent='    ')}\n```"


def format_paragraph(paragraph):
    if paragraph.startswith(">>>"):
        return f"```pycon\n{paragraph}\n```"
    title, _, body = paragraph.replace("``", "`").partition("\n")
    if title in ("Args:", "Attributes:"):
        items = re.sub(r"^    ([*\w]+):", r"- `\1`:", body, flags=re.MULTILINE)
        return f"**{title[:-1].replace('Args', 'Arguments')}**\n\n{items.replace(' ' * 8, '  ')}"
    if title == "Returns:":
        return f"**Returns:** {textwrap.dedent(body)}"
    return paragraph.replace("``", "`")


def render_entry(heading, value):
    yield heading
    is_protocol = getattr(value, "_is_protocol", False)
    if inspect.isfunction(value) or ("__init__" in vars(value) and not is_protocol):
        function = value.__init__ if inspect.isclass(value) else value
        yield format_signature(value.__name__, function)
    yield from map(format_paragraph, inspect.cleandoc(value.__doc__).split("\n\n"))
    for name, member in vars(value).items() if inspect.isclass(value) else ():
        if inspect.isfunction(member) and member.__doc__ and not name.startswith("_"):
            yield from render_entry(f"### `{value.__name__}.{name}`", member)


def render_hyperparameters():
    yield "| name | default | models | meaning |\n|---|---|---|---|"
    for name, field in HYPERPARAMETERS.items():
        defaults = field.metadata["defaults"]
        others = [f"; {x:g} under `{model}`" for model, x in defaults.items() if x != field.default]
        models = "all" if len(defaults) == len(MODELS) else ", ".join(f"`{x}`" for x in defaults)
        default = f"{field.default:.5g}{''.join(others)}"
        yield f"| `{name}` | {default} | {models} | {field.metadata['description']} |"


def render_page():
    blocks = [
        "# API reference",
        "Generated from the docstrings by `python -m docs.build_api`. [python.md](python.md) has "
        "examples.",
    ]
    for module, names in PUBLIC_NAMES.items():
        for name in names.split():
            blocks += render_entry(f"## `{module}.{name}`", getattr(import_module(module), name))
    blocks += [
        "## Hyperparameters",
        "Set them with `--set NAME=VALUE`, `StepSegmenter(hyperparameters={...})` or "
        "`set_params(hyperparameters__NAME=...)`.",
        "\n".join(render_hyperparameters()),
    ]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render_page(), "utf-8")

"""Results in per cent, as a Markdown or LaTeX table. Activities' names are escaped."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from stepseg._utils.formatting import sanitise_for_terminal

COLUMNS = {
    "mof": "MoF",
    "miou": "mIoU",
    "jaccard": "Jaccard",
    "f1": "F1 (paper)",
    "f1_sampled": "F1 (sampled)",
}
HEADER = ["Activity", "K", "Method", *COLUMNS.values()]
_N_TEXT_COLUMNS = 3
_LATEX_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be arguments of the previous row's \\.
    "[": "{[}",
    "*": "{*}",
}


def format_markdown(results: Mapping[str, Any]) -> str:
    def escape(text: str) -> str:
        # An underscore inside a word is no markup.
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    rows = [HEADER, *_iterate_rows(results, escape, " ± ")]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def format_latex(results: Mapping[str, Any]) -> str:
    """A ``tabular`` that needs no package."""

    def escape(text: str) -> str:
        return text.translate(str.maketrans(_LATEX_ESCAPES))

    rows = (HEADER, *_iterate_rows(results, escape, r" $\pm$ "))
    header, *lines = (" & ".join(row) + r" \\" for row in rows)
    alignment = "l" * _N_TEXT_COLUMNS + "r" * len(COLUMNS)
    blocks = [
        rf"\begin{{tabular}}{{{alignment}}}",
        header,
        *map("\n".join, (lines[:-2], lines[-2:])),
    ]
    return "\n\\hline\n".join([*blocks, r"\end{tabular}"])


def _iterate_rows(
    results: Mapping[str, Any], escape: Callable[[str], str], plus_minus: str
) -> Iterator[list[str]]:
    for name, result in [*results["activities"].items(), ("Overall", results["overall"])]:
        name = escape(sanitise_for_terminal(" ".join(name.split())))
        n_steps = str(result.get("n_steps", ""))
        for method, means, std in (
            (results["model"], result, result["std"]),
            ("equal split", result["equal_split"], None),
        ):
            cells = [
                plus_minus.join(f"{100 * scores[key]:.1f}" for scores in (means, std) if scores)
                for key in COLUMNS
            ]
            yield [name, n_steps, method, *cells]

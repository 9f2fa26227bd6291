"""Look words up in SQLite's full-text index."""

from collections.abc import Iterable, Sequence

import numpy as np

from stepseg.lifelog.query.vocabulary import keywords
from stepseg.lifelog.search.archive import Archive

MAX_TERMS = 64
NOTES = "caption concepts place"  # The columns that say what a photo is of.
_DENIALS = [
    f"{denial} {article}"
    for denial in ("no", "not", "without")
    for article in ("", "a", "an", "any", "the")
]


def _quoted(terms: Iterable[str]) -> list[str]:
    """Terms are letters, digits and spaces, so in quotes they cannot be read as operators."""
    return [f'"{term}"' for term in terms][:MAX_TERMS]


def frames_with(archive: Archive, term: str, columns: str) -> np.ndarray:
    """The rows that have ``term``, in any inflection, in ``columns``."""
    return _matching(archive, columns, *_quoted([term]))


def frames_naming(archive: Archive, terms: Sequence[str]) -> np.ndarray:
    """The rows whose notes have all of ``terms``, unless they deny them, as "with no dog" does."""
    denials = " OR ".join(_quoted(f"{denial} {terms[0]}" for denial in _DENIALS))
    return _matching(archive, NOTES, f"({' '.join(_quoted(terms))}) NOT ({denials})")


def _matching(archive: Archive, columns: str, expression: str) -> np.ndarray:
    (rows,) = archive.store.execute(
        "SELECT group_concat(rowid) FROM words WHERE words MATCH ?",
        [f"{{{columns}}}: ({expression})"],
    ).fetchone()
    return np.fromstring(rows or "", int, sep=",")


def paper_scores(archive: Archive, sentence: str) -> np.ndarray:
    """LIFER 3.0's term matching, read as BM25 over an image's time, place, concepts and text."""
    scores = np.full(archive.size, -np.inf)
    if terms := _quoted(keywords(sentence)):
        found = archive.store.execute(
            "SELECT rowid, -bm25(words) FROM words WHERE words MATCH ?", [" OR ".join(terms)]
        ).fetchall()
        rows, values = np.array(found).reshape(-1, 2).T
        scores[rows.astype(int)] = values
    return scores

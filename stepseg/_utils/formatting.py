"""Counts, lists and untrusted text in messages."""

from collections.abc import Iterable


def format_count(count: int, noun: str) -> str:
    """
    >>> format_count(1, "file"), format_count(1200, "file")
    ('1 file', '1,200 files')
    """
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_list(names: Iterable[str], max_items: int = 12) -> str:
    names = [" ".join(name.split()) for name in names]
    n_omitted = len(names) - max_items
    return ", ".join(names[:max_items]) + f" and {n_omitted:,} more" * (n_omitted > 0)


def sanitise_for_terminal(text: str) -> str:
    """Replace control characters, which a terminal would interpret."""
    return "".join(x if x.isprintable() or x == "\n" else "?" for x in text)

"""Pieces of HTML. Whatever is not already `Markup` is escaped on its way in."""

from collections.abc import Iterable

from markupsafe import Markup, escape


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """
    >>> print(tag("p", "1 < 2", class_="note", data_step=3))
    <p class="note" data-step="3">1 &lt; 2</p>
    """
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(value)}"'
        for key, value in attributes.items()
    )
    end = "" if name in ("img", "input") else f"</{name}>"
    return Markup(f"<{name}{pairs}>{''.join(map(escape, children))}{end}")


def section(title: str, explanation: object, *body: object) -> Markup:
    anchor = title.lower().replace(" ", "-")
    return tag("section", tag("h2", title), tag("p", explanation, class_="note"), *body, id=anchor)


def table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body), class_="scroll")


def step(label: int) -> Markup:
    """A label's colour and name, which the page fills in and keeps up to date."""
    return tag("span", class_="step", data_step=label)


def recording(index: int, name: str) -> Markup:
    """A link to a recording's timeline."""
    return tag("a", name, href=f"#recording-{index}")


def interval(low: float, middle: float, high: float, colour: str) -> Markup:
    """A range with a mark in it, on a scale from 0 to 1."""
    span = f"left:{low:.1%};width:{high - low:.1%};background:{colour}"
    return tag("div", tag("i", style=span), tag("b", style=f"left:{middle:.1%}"), class_="interval")

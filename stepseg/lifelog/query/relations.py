"""What a sentence leaves out, and what it puts before or after the moment."""

import re

from stepseg.lifelog.query.vocabulary import GAP, keywords

_NOT = re.compile(
    # "Do Not Walk" is a sign.
    r"(?:\b(?:(?:but|and) )?(?!(?-i:(?<=D[oO] )N))(?:not|without|except(?: for)?|excluding)"
    r"|(?:^|,|\bbut|\band|\bwith) ?no)"
    r" (?!(?:sure|only|far|long|quite|very|much|just|one|yet|too|longer|been|be)\b)"
    # "No bath and a sink" has a sink, and "without a bath and a sink" has none.
    r"(?P<what>(?P<article>(?:an?|the) )?.+?)(?=,|$|(?(article)(?!)| and (?:an?|the|some) )"
    r"| (?:but|after|before|in|on|at|while|when|is|are|was|were|with)\b)"
    r"|(?:^| )-(?P<word>[^\W\d]\w+)",
    re.IGNORECASE,
)
_AROUND = re.compile(
    r"\b(?:(?:just|right|shortly|soon|immediately) )?(?:"
    r"(?P<later>(?:and )?(?:then|afterwards?|later(?: on)?)"
    r"|after (?:that|this|which)(?=,| i\b| we\b)"
    r"|followed by|before(?! (?:that|this)\b))"
    r"|(?P<earlier>before (?:that|this)|beforehand|(?:i |we )?(?:had )?(?:previously|earlier)"
    r"|(?:i|we) had just|after))\b",
    re.IGNORECASE,
)
# "Chasing after a ball" and "standing before a crowd" say nothing of time.
_PURSUIT = re.compile(
    r"\b(?:chas(?:e|es|ed|ing)|(?:jump|leap|look|stand|kneel)(?:s|ed|ing)?|runs|running|named) $",
    re.I,
)


def split_roles(clause: str, has_subject: bool) -> list[tuple[str, str]]:
    """Cut a clause into what is looked for, and what came earlier or later."""
    marks = [m for m in _AROUND.finditer(clause) if not _PURSUIT.search(clause[: m.start()])]
    ends = [*(mark.start() for mark in marks), len(clause)]
    roles = [("text", clause[: ends[0]])]
    for mark, end in zip(marks, ends[1:], strict=True):
        role, words = mark.lastgroup or "", clause[mark.end() : end]
        opens = not keywords(clause[: mark.start()])
        if opens and mark[0].lower().endswith(("after", "before")) and "," in words:
            near, far = words.split(",", 1)
            # "After lunch, I made coffee": if lunch was described already, it is the subject.
            opposite = "later" if role == "earlier" else "earlier"
            roles += (
                [("text", near), (opposite, far)] if has_subject else [(role, near), ("text", far)]
            )
        elif keywords(words):
            roles.append((role, words))
        elif has_subject and roles[-1][0] == "text":  # "I drove home afterwards."
            roles[-1] = (role, roles[-1][1])
    return roles


def take_denials(text: str, excluded: dict[str, bool]) -> str:
    """Move what ``text`` denies to ``excluded``, each with whether the denial is firm.

    One in the midst of a description, as in "a man with no shoes lies down", is not: it may be
    about a part of the scene alone, and where it ends is a guess.
    """

    def remove(match: re.Match[str]) -> str:
        what = match["what"] or match["word"]
        things = [clean(x) for x in re.split(r" (?:or|nor|and)(?: not| no)? ", what) if keywords(x)]
        ends_clause = not keywords(_NOT.sub(",", text[match.end() :]).partition(",")[0])
        for thing in things:
            name = re.sub(r"^(?:(?:in|on|at|with|any|the|my|an?) )+", "", thing)
            excluded[name] = bool(match["word"]) or ends_clause
        return " " if things else match[0]

    return _NOT.sub(remove, text)


def clean(text: str) -> str:
    text = " ".join(text.replace(GAP, " ").split())
    return re.sub(r"(?: ?,)+", ",", text).strip(" ,")

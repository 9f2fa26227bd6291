"""Words, as a query is cut into them."""

import re
import unicodedata

STOP_WORDS = frozenset(
    """a about after afterwards again all also am an and another any anything are around as at
    be because been before being both but by can could d did didn do does doing don during each
    either else few find for from got had has have having he her here him his how i if
    immediately in into is it its just later lifelogger ll m may maybe me might moment moments
    more must my no not of off oh on once only onto or other our out over perhaps probably re
    really recall remember s she should show so some something sometime somewhere sure t than
    that the their them then there these they think this those though through time times to too
    u1 up us ve very was wasn we were what when where which while who why will with would yeah
    you your""".split()  # noqa: SIM905
)
GAP = "\0"  # Stands where a filter's words were, so that places in the sentence keep their number.
WORD = re.compile(r"[^\W_]+")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "æ": "ae", "ł": "l", "đ": "d", "ı": "i", "œ": "oe"})


def keywords(text: str) -> list[str]:
    """The words that say something, once each.

    >>> keywords('I think it was "pizza" AND 100% pizza')
    ['pizza', '100']
    """
    words = WORD.findall(unicodedata.normalize("NFC", text).lower())
    return [word for word in dict.fromkeys(words) if word not in STOP_WORDS]


def fold(name: str) -> str:
    """A name without capitals, accents or punctuation.

    >>> fold("Tromsø"), fold("Saint-Étienne")
    ('tromso', 'saint etienne')
    """
    letters = unicodedata.normalize("NFKD", name.casefold().translate(_PLAIN_LETTERS))
    return " ".join(WORD.findall("".join(x for x in letters if not unicodedata.combining(x))))

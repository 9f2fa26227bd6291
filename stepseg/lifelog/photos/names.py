"""Images' names and captions, as tables and submissions write them."""

import re
import unicodedata

IMAGE_SUFFIX = re.compile(r"\.(?:jpe?g|jfif|png|webp|hei[cf]|hif)$", re.IGNORECASE)


def file_name(image: str) -> str:
    return image.replace("\\", "/").rpartition("/")[2]


def image_key(image: str) -> str:
    """The same for every spelling of one image: no folder, no suffix, no capitals.

    >>> image_key("2018-05-31/B00013286_21I6X0_20180531_100727E.JPG")
    'b00013286_21i6x0_20180531_100727e'
    """
    composed = unicodedata.normalize("NFC", image.strip())  # macOS stores accents apart.
    return IMAGE_SUFFIX.sub("", file_name(composed)).lower()


def storable(value: object) -> str:
    """As text, without the half of an emoji that JSON allows and SQLite refuses."""
    return str(value).encode(errors="ignore").decode()

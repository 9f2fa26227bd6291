"""Tables of captions: with a header, without one, or as JSON lines."""

import json
from pathlib import Path

from stepseg.errors import InputError
from stepseg.lifelog.indexing.tables import Note, Table, local_seconds
from stepseg.lifelog.photos.capture import time_in_name
from stepseg.lifelog.photos.names import IMAGE_SUFFIX, storable
from stepseg.tables import read_text

IMAGE_COLUMNS = (
    *("image", "images", "imagepath", "imagename", "imageid", "imagefile", "photo", "picture"),
    *("file", "filename", "filepath", "path", "sourcefile"),
)
CAPTION_COLUMNS = ("caption", "captions", "description", "text", "comment", "title")
TIME_COLUMNS = ("localtime", "time", "datetime", "taken", "date")


def is_caption_header(names: list[str]) -> bool:
    return all(set(names) & set(wanted) for wanted in (IMAGE_COLUMNS, CAPTION_COLUMNS))


def is_caption_row(row: list[str]) -> bool:
    """With no header, only a sentence beside nothing but images' names is surely a caption."""
    images, others = _split_images(row)
    return bool(images) and len(others) == 1 and len(others[0].split()) > 2


def _split_images(row: list[str]) -> tuple[list[str], list[str]]:
    def is_image(cell: str) -> bool:
        return bool(IMAGE_SUFFIX.search(cell) or (" " not in cell and time_in_name(cell)))

    return [x for x in row if is_image(x)], [x for x in row if x and not is_image(x)]


def captions_by_row(rows: list[list[str]]) -> Table:
    split = list(map(_split_images, rows))
    notes = [Note(image, ", ".join(words)) for images, words in split if words for image in images]
    return Table(notes, unused=sum(not images or not words for images, words in split))


def captions_by_column(path: Path, columns: dict[str, list[str]]) -> Table:
    images = next(columns[name] for name in IMAGE_COLUMNS if name in columns)
    times = next((columns[name] for name in TIME_COLUMNS if name in columns), [""] * len(images))
    if "date" in columns and "time" in columns:
        times = [f"{day} {time}".strip() for day, time in zip(columns["date"], times, strict=True)]
    captions = [columns[name] for name in CAPTION_COLUMNS if name in columns]
    notes = []
    for image, seconds, *texts in zip(images, local_seconds(path, times), *captions, strict=True):
        if image:
            notes += [Note(image, text, time=seconds) for text in filter(None, texts)]
    return Table(notes, unused=images.count(""))


def captions_by_line(path: Path) -> Table:
    notes = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if not line.strip():
            continue
        try:
            record = {key.lower(): value for key, value in json.loads(line).items()}
            image = next(record[name] for name in IMAGE_COLUMNS if name in record)
            texts = next(record[name] for name in CAPTION_COLUMNS if name in record) or []
        except (ValueError, AttributeError, StopIteration) as error:
            raise InputError(
                f'{path}: line {number} is not like {{"file": ..., "caption": ...}}; correct it'
            ) from error
        texts = texts if type(texts) is list else [texts]
        notes += [Note(storable(image), storable(text)) for text in texts]
    return Table(notes)

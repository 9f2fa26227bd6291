"""Files of search topics: ImageCLEF's and the Lifelog Search Challenge's."""

import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from stepseg.errors import InputError
from stepseg.tables import read_table, read_text

_IDS = ("id", "topicid", "topic_id", "topic id", "topic")
_TEXTS = ("title", "description", "query", "text")


def read_topics(path: str | Path) -> dict[str, str]:
    """Each topic's query, by id: its title and description, or its last and fullest hint."""
    try:
        records = _records(Path(path))
        topics = [_topic(record, place) for place, record in enumerate(records, start=1)]
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ElementTree.ParseError) as error:
        raise InputError(f"{path}: is not a file of topics ({error}); check it") from error
    if not topics or not all(query for _, query in topics):
        raise InputError(f"{path}: each topic needs a title, a description or hints; add them")
    if len(dict(topics)) < len(topics):
        raise InputError(f"{path}: two topics have one id; change one of them")
    return dict(topics)


def _records(path: Path) -> list[Any]:
    if path.suffix.lower() == ".json":
        records = json.loads(read_text(path))
        if isinstance(records, dict):
            return records.get("topics") or records["queries"]
        return records
    if path.suffix.lower() == ".xml":
        elements = ElementTree.parse(path).iter()
        # Of several descriptions, the last one stays.
        return [
            {part.tag: part.text for part in topic.iter() if part is not topic}
            for topic in elements
            if topic.tag.lower() == "topic"
        ]
    table = read_table(path, lambda row: len({x.lower() for x in row} & {*_TEXTS}) > 0)
    return table.to_dict("records")


def _topic(record: Any, place: int) -> tuple[str, str]:
    if not isinstance(record, dict):
        record = {"hints": record if isinstance(record, list) else [record]}
    fields = {name.lower(): value for name, value in record.items() if value not in (None, "")}
    texts = [fields[name] for name in _TEXTS if name in fields]
    for hint in fields.get("hints", [])[-1:]:
        texts.append(hint["text"] if isinstance(hint, dict) else hint)
    name = next((fields[name] for name in _IDS if name in fields), place)
    name = str(name).strip().removesuffix(".0")  # As a spreadsheet may write a whole number.
    return name, ". ".join(" ".join(text.split()).rstrip(".") for text in texts)

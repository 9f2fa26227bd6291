"""Read the text in indexed photos. It is slow, so it comes last, and searches see it at once."""

import sqlite3

from tqdm import tqdm

from stepseg.errors import InputError
from stepseg.lifelog.networks.models import Models
from stepseg.lifelog.networks.ocr import OCR_SIDE
from stepseg.lifelog.photos.images import open_upright
from stepseg.lifelog.store import to_path, transaction


def add_text(store: sqlite3.Connection, models: Models, progress: bool) -> None:
    waiting = store.execute("SELECT id, path FROM photos WHERE ocr IS NULL").fetchall()
    for photo, path in tqdm(
        waiting, "Reading text", unit="photo", disable=not (progress and waiting)
    ):
        try:
            image = open_upright(to_path(path), OCR_SIDE)
        except InputError:
            continue  # Its drive is away, and it waits for a later run.
        text = models.ocr.read(image)
        with transaction(store):
            store.execute("UPDATE photos SET ocr = ? WHERE id = ?", [text, photo])
            if text:
                store.execute(
                    "UPDATE words SET ocr = ? "
                    "WHERE rowid = (SELECT row FROM frames WHERE photo = ?)",
                    [text, photo],
                )

"""How well frames fit a description, in log-odds over a frame that has nothing to do with it."""

import math
import re
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from stepseg._utils.arrays import normalise_rows
from stepseg.lifelog.networks.encoder import LOGIT_SCALE
from stepseg.lifelog.networks.models import Models
from stepseg.lifelog.networks.tags import tag_sentences
from stepseg.lifelog.query.vocabulary import STOP_WORDS, keywords
from stepseg.lifelog.search.archive import Archive
from stepseg.lifelog.search.words import MAX_TERMS, NOTES, frames_with

CAPTION_SCALE, UNRELATED_CAPTION = 20.0, 0.15  # MiniLM's own, and a usual cosine.
WORD_WEIGHT = 0.5  # Of a word's surprise, the log of one over the share of moments that have it.
NEARBY_WEIGHT, NEARBY_SECONDS = 1.0, 900  # A word that only a neighbouring moment has.
RELATED_WORD, SAME_WORD, MOST_RELATED = 0.5, 0.85, 6  # Two cosines; "couch" to "sofa" is 0.79.
# People say first what they want, and add details after. A title alone has too few words to say it.
LATER_SENTENCES, OPENING_WORDS = 0.5, 4
OCR_WEIGHT = 14.0  # If a photo's text has every word.
GOOD_PICTURE, GOOD_CAPTION, GOOD_SHARE = 3.2, 0.35, 0.5
CHANCE_GROWTH = 0.3  # Among more photos, the best chance resemblance is closer.


class Fit(NamedTuple):
    score: np.ndarray
    is_good: np.ndarray  # Whether the picture, a caption or the words fit well on their own.


class Evidence:
    def __init__(self, models: Models) -> None:
        # Changing a filter then embeds nothing.
        self._as_picture = lru_cache(256)(lambda text: models.embed_prompt(_prompt(text)))
        self._as_caption = lru_cache(1024)(lambda text: models.sentences.embed_texts([text])[0])

    def fit(self, archive: Archive, text: str, rows: np.ndarray, nearby: bool = True) -> Fit:
        """For each of ``rows``, the sum of what its picture, its captions and its words say."""
        picture, caption = self.picture(archive, text, rows), self._caption(archive, text)
        noted, signs, share = self._words(archive, text, nearby)
        described = (CAPTION_SCALE * (caption - UNRELATED_CAPTION)).clip(min=0) + noted
        # A moment that is about a thing comes before one that touches on it.
        described = (described + archive.usual_in_moment(described)) / 2
        good_picture = GOOD_PICTURE + CHANCE_GROWTH * np.log1p(len(rows))
        is_good = (picture > good_picture) | ((caption > GOOD_CAPTION) | (share > GOOD_SHARE))[rows]
        return Fit(picture + (described + signs)[rows], is_good)

    def picture(self, archive: Archive, text: str, rows: np.ndarray) -> np.ndarray:
        present = archive.pictures.present[rows]
        if not present.any():
            return np.zeros(len(rows), np.float32)
        cosines = archive.pictures.cosines(self._as_picture(text), rows)
        return LOGIT_SCALE * (cosines - archive.background[rows]) * present

    def _caption(self, archive: Archive, text: str) -> np.ndarray:
        if not len(archive.captioned_row):
            return np.zeros(archive.size, np.float32)
        gist = " ".join(_opening_words(text)) or text
        return archive.caption_cosines((self._as_caption(text) + self._as_caption(gist)) / 2)

    def _words(self, archive: Archive, text: str, nearby: bool) -> tuple[np.ndarray, ...]:
        """The evidence of notes, that of signs, and the share of the surprise that a frame has."""
        said, read = np.zeros((2, archive.size), np.float32)
        around = np.zeros(len(archive.first), np.float32)
        opening, total, seen = _opening_words(text), 1e-9, set()
        for term in keywords(text)[:MAX_TERMS]:
            in_notes = frames_with(archive, term, NOTES)
            in_picture = frames_with(archive, term, "ocr")
            found = in_notes.tobytes(), in_picture.tobytes()
            if found in seen and any(found):
                continue  # Another form of an earlier word.
            seen.add(found)
            has_term = self._in_other_words(archive, term)
            has_term[in_notes] = 1
            by_moment = archive.by_moment(has_term)
            surprise = math.log1p(len(by_moment) / (by_moment.sum() + 1))
            surprise *= 1 if term in opening else LATER_SENTENCES
            total += surprise
            said += surprise * has_term
            read[in_picture] += surprise
            if nearby and by_moment.any():
                around += surprise * archive.best_nearby(by_moment, NEARBY_SECONDS)
        noted = WORD_WEIGHT * (said * archive.brevity + (NEARBY_WEIGHT * around)[archive.moment])
        read /= total
        return noted, OCR_WEIGHT * read * np.sqrt(read), np.maximum(said / total, read)

    def _in_other_words(self, archive: Archive, term: str) -> np.ndarray:
        """How nearly each frame's captions say ``term``, from 0 to 1."""
        nearness = np.zeros(archive.size, np.float32)
        if archive.words and term.isalpha():
            meanings = archive.word_meanings
            cosines = meanings.cosines(normalise_rows(self._as_caption(term) - meanings.usual))
            related = np.flatnonzero(cosines > RELATED_WORD)
            for word in related[cosines[related].argsort()][-MOST_RELATED:]:
                frames = frames_with(archive, archive.words[word], "caption")
                nearness[frames] = np.interp(cosines[word], [RELATED_WORD, SAME_WORD], [0, 1])
        return nearness


def _opening_words(text: str) -> list[str]:
    """The keywords of the first sentences, as few of those as have `OPENING_WORDS`."""
    words: list[str] = []
    for opening in accumulate(text.split(". "), "{} {}".format):
        if len(words := keywords(opening)) >= OPENING_WORDS:
            break
    return words


def _prompt(text: str) -> str:
    """To SigLIP, "a photo of a dog" tells dogs from cats, and "a photo of dog" hardly does.

    >>> _prompt("Photo of owls"), _prompt("two dogs run on grass")
    ('a photo of owls.', 'two dogs run on grass')
    """
    if len(text.split()) > 3:
        return text
    text = re.sub(r"(?i)^(?:photo|picture|image) of (?=\S)", "", text)
    words = text.lower().split()
    if known := tag_sentences().get(re.sub("^(?:an?|the) ", "", " ".join(words))):
        return known
    is_bare = words[0] not in STOP_WORDS and not words[0].endswith("ing")
    is_plural = any(re.fullmatch(r".*[^su]s|people|children|(?:wo)?men", word) for word in words)
    article = "an " if words[0][0] in "aeiou" else "a "
    return f"a photo of {article if is_bare and not is_plural else ''}{text}."

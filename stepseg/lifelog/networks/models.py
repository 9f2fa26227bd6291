"""The pretrained models that indexing and searching share, each loaded when it is first used."""

from functools import cached_property

import numpy as np

from stepseg.lifelog.networks.encoder import ImageTextEncoder
from stepseg.lifelog.networks.ocr import TextReader
from stepseg.lifelog.networks.prompts import stored_vectors
from stepseg.lifelog.networks.sentences import SentenceEncoder
from stepseg.lifelog.networks.tags import tag_sentences


class Models:
    @cached_property
    def pictures(self) -> ImageTextEncoder:
        return ImageTextEncoder()

    @cached_property
    def sentences(self) -> SentenceEncoder:
        return SentenceEncoder()

    @cached_property
    def ocr(self) -> TextReader:
        return TextReader()

    def embed_prompt(self, prompt: str) -> np.ndarray:
        """A sentence's vector among the pictures'. That of a tag is stored, and loads no model."""
        known = list(tag_sentences().values())
        if prompt in known:
            return stored_vectors("tags")[known.index(prompt)]
        return self.pictures.embed_texts([prompt])[0]

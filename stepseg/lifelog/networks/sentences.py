"""MiniLM: sentences as vectors, to compare a query with captions by meaning."""

from collections.abc import Sequence

import numpy as np

from stepseg._utils.arrays import normalise_rows
from stepseg.lifelog.networks.runtime import model_file, open_session, require_lifelog_extra

MODEL = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2, as ONNX.
SENTENCE_WIDTH = 384


class SentenceEncoder:
    def __init__(self) -> None:
        require_lifelog_extra()
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(model_file(MODEL, "tokenizer.json")))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(256)
        self._session = open_session(model_file(MODEL, "onnx/model_quantized.onnx"), threads=1)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Unit rows of float32. One at a time, since a batch would share its rounding."""
        vectors = np.empty((len(texts), SENTENCE_WIDTH), np.float32)
        for row, text in enumerate(texts):
            ids = np.array([self._tokenizer.encode(text).ids], np.int64)
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            vectors[row] = self._session.run(None, inputs)[0][0].mean(axis=0)
        return normalise_rows(vectors)

"""SigLIP 2: photos and sentences as vectors in one space."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import platformdirs

from stepseg._utils.arrays import normalise_rows
from stepseg._utils.threads import count_usable_cores
from stepseg.lifelog.networks.runtime import model_file, open_session, require_lifelog_extra

if TYPE_CHECKING:
    from PIL.Image import Image

MODEL, VOCABULARY = "google/siglip2-base-patch16-224", "tokenizer.model"
SIDE, PATCH, WIDTH, TEXT_TOKENS = 224, 16, 768, 64
LOGIT_SCALE, LOGIT_BIAS = 112.67, -16.77  # The model's own.
MERGES = {4: 138, 6: 102}  # How many of the 196 tokens are left after these layers.
GRAPH_VERSION = 9  # Raise it when the graphs change, or cached ones would be used.


class ImageTextEncoder:
    """Embeds photos and sentences; ``LOGIT_SCALE * cosine + LOGIT_BIAS`` is a match's log-odds.

    The model downloads on first use, and each tower loads only when it is needed.
    """

    def __init__(self) -> None:
        require_lifelog_extra()

    def embed_image(self, image: "Image", merge: bool = True) -> np.ndarray:
        """A unit vector, on one core. Threads may call it at once, after `load_image_tower`.

        Without ``merge`` it takes a third longer, and tells like things apart better.
        """
        from PIL.Image import Resampling

        from stepseg.lifelog.networks.merging import first_attention, merge_tokens

        pixels = np.asarray(image.convert("RGB").resize((SIDE, SIDE), Resampling.BILINEAR))
        grid = pixels.reshape(SIDE // PATCH, PATCH, SIDE // PATCH, PATCH, 3)
        patches = grid.transpose(0, 2, 4, 1, 3).reshape(-1, 3 * PATCH**2)
        tokens, attention = patches / np.float32(127.5) - 1, first_attention(len(patches))
        sizes = np.ones_like(attention)
        *stages, last = self._image_stages
        for stage, keep in zip(stages, MERGES.values(), strict=True):
            tokens, received = stage.run(None, {"tokens": tokens, "sizes": sizes})
            if merge:
                tokens, sizes, attention = merge_tokens(tokens, sizes, attention + received, keep)
        return normalise_rows(last.run(None, {"tokens": tokens, "sizes": sizes})[0][0])

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Unit rows of float32. A sentence is cut at 64 tokens, about 50 words."""
        table = self._weights.get_slice("text_model.embeddings.token_embedding.weight")
        positions = self._weights.get_tensor("text_model.embeddings.position_embedding.weight")
        vectors = np.empty((len(texts), WIDTH), np.float32)
        for row, text in enumerate(texts):
            ids = self.token_ids(text)
            tokens = np.concatenate([table[token : token + 1] for token in ids]) + positions
            vectors[row] = self._text_tower.run(None, {"tokens": tokens})[0][0]
        return normalise_rows(vectors)

    def token_ids(self, text: str) -> list[int]:
        """As the model learned them: in lower case, ended, and padded to one length."""
        tokenizer = self._tokenizer
        ids = [*tokenizer.encode(text.lower())[: TEXT_TOKENS - 1], tokenizer.eos_id()]
        return ids + [tokenizer.pad_id()] * (TEXT_TOKENS - len(ids))

    def load_image_tower(self) -> None:
        """Also fetches all that a search needs, which may come when there is no network."""
        model_file(MODEL, VOCABULARY)
        self._image_stages  # noqa: B018

    @cached_property
    def _weights(self) -> Any:
        from safetensors import safe_open

        return safe_open(model_file(MODEL, "model.safetensors"), "np")

    @cached_property
    def _tokenizer(self) -> Any:
        # The same vocabulary takes over a second to load from tokenizer.json.
        from sentencepiece import SentencePieceProcessor

        return SentencePieceProcessor(model_proto=model_file(MODEL, VOCABULARY).read_bytes())

    @cached_property
    def _image_stages(self) -> list[Any]:
        def build() -> Iterable[bytes]:
            from stepseg.lifelog.networks.siglip import image_stages

            return image_stages(self._weights.get_tensor, MERGES)

        names = [f"image-{stage}" for stage in range(len(MERGES) + 1)]
        return [open_session(path, threads=1) for path in _cached_graphs(names, build)]

    @cached_property
    def _text_tower(self) -> Any:
        def build() -> Iterable[bytes]:
            from stepseg.lifelog.networks.siglip import text_tower

            return [text_tower(self._weights.get_tensor)]

        return open_session(
            _cached_graphs(["text"], build)[0], threads=min(count_usable_cores(), 8)
        )


def _cached_graphs(names: list[str], build: Callable[[], Iterable[bytes]]) -> list[Path]:
    folder = platformdirs.user_cache_path("stepseg") / f"siglip2-{GRAPH_VERSION}"
    paths = [folder / f"{name}.onnx" for name in names]
    if not all(path.exists() for path in paths):
        folder.mkdir(parents=True, exist_ok=True)
        for path, graph in zip(paths, build(), strict=True):
            partial = path.with_suffix(f".{os.getpid()}.part")  # No other process sees a part.
            partial.write_bytes(graph)
            partial.replace(path)
    return paths

"""Photos a second, from files to a searchable index, beside a float32 transformers loop.

Models are loaded and warmed before any clock starts. The two take turns, and each keeps its best
round. The loop needs PyTorch and transformers.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import timed
from benchmarks.lifelog_common import DATA, run
from stepseg._utils.arrays import normalise_rows
from stepseg._utils.optional_dependencies import load_pretrained
from stepseg._utils.threads import count_usable_cores
from stepseg.lifelog.indexing import index_folder
from stepseg.lifelog.networks.encoder import MODEL
from stepseg.lifelog.networks.models import Models

PHOTOS_A_CORE, BATCH, ROUNDS = 16, 8, 3


def plain_loop() -> Callable[[list[Path]], np.ndarray]:
    import torch
    from transformers import SiglipImageProcessorPil, SiglipVisionModel

    torch.set_num_threads(count_usable_cores())
    model = load_pretrained(SiglipVisionModel.from_pretrained, MODEL).float().eval()
    processor = load_pretrained(SiglipImageProcessorPil.from_pretrained, MODEL)

    @torch.inference_mode()
    def embed(paths: list[Path]) -> np.ndarray:
        vectors = []
        for start in range(0, len(paths), BATCH):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + BATCH]]
            vectors.append(model(**processor(images, return_tensors="pt")).pooler_output)
        return normalise_rows(torch.cat(vectors).numpy())

    return embed


def measure(work: Path) -> dict:
    (work / "photos").mkdir(exist_ok=True)
    originals = sorted((DATA / "flickr8k" / "images").iterdir())[
        : PHOTOS_A_CORE * count_usable_cores()
    ]
    paths = [Path(shutil.copy(path, work / "photos")) for path in originals]
    embed, models = plain_loop(), Models()
    exact = embed(paths[:BATCH])
    ours = [models.pictures.embed_image(Image.open(path)) for path in paths[:BATCH]]

    def index() -> None:
        (work / "speed.db").unlink(missing_ok=True)
        index_folder(work / "photos", work / "speed.db", ocr=False, models=models)

    rounds = [[timed(way)[0] for way in (lambda: embed(paths), index)] for _ in range(ROUNDS)]
    loop_seconds, index_seconds = np.min(rounds, axis=0).tolist()
    return {
        "cores": count_usable_cores(),
        "cosine_with_float32": float((ours * exact).sum(axis=1).mean()),
        "float32_per_second": len(paths) / loop_seconds,
        "index_per_second": len(paths) / index_seconds,
        "ratio": loop_seconds / index_seconds,
    }


if __name__ == "__main__":
    run(measure, __doc__)

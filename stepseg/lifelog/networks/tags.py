"""Object, scene and attribute tags, read from a photo's embedding at almost no cost."""

from functools import cache

import numpy as np

from stepseg.lifelog.networks.prompts import DATA, stored_vectors

MOST_TAGS = 6
TAG_MARGIN, TAG_SPREAD = 0.04, 0.025  # In cosine: over the background, and under the best tag.


@cache
def tag_sentences() -> dict[str, str]:
    lines = (DATA / "tags.tsv").read_text(encoding="utf-8").splitlines()
    return dict(line.split("\t") for line in lines)


def describe(vector: np.ndarray) -> tuple[str, float]:
    """A photo's tags, best first, and its background.

    Some photos lie near every sentence. The background, half the mean cosine of the 16 nearest
    tags, is taken off a photo's scores to allow for that.
    """
    cosines = stored_vectors("tags") @ vector
    names, best = list(tag_sentences()), np.argsort(-cosines)
    background = float(cosines[best[:16]].mean() / 2)
    least = max(background + TAG_MARGIN, cosines[best[0]] - TAG_SPREAD)
    return ", ".join(names[i] for i in best[:MOST_TAGS] if cosines[i] > least), background

"""One fit and one matching for each activity and seed, and their means."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from stepseg.errors import InputError
from stepseg.estimator import StepSegmenter
from stepseg.evaluation.dataset import Activity
from stepseg.files.output import replace_atomically
from stepseg.metrics import SCORE_NAMES
from stepseg.segments import find_segments

FORMAT = 1

Result = dict[str, Any]


def configure_estimator(estimator: StepSegmenter, activity: Activity, seed: int) -> StepSegmenter:
    """A copy with K and the background label that the truth implies, unless they are set."""
    return clone(estimator).set_params(
        n_steps=estimator.n_steps or activity.n_steps,
        background=estimator.background or activity.truth.background is not None,
        random_state=seed,
    )


def evaluate_activity(
    activity: Activity,
    estimator: StepSegmenter,
    seeds: Sequence[int] = (0, 1, 2),
    *,
    cache_directory: Path | None = None,
    measure_fit: Callable[[StepSegmenter], Mapping[str, float]] | None = None,
    on_scores: Callable[[int, Mapping[str, float], bool], object] = lambda *_: None,
) -> Result:
    """Fit once for each seed, without labels, and score each fit under one matching.

    Args:
        activity: one of `find_activities`, read.
        estimator: the settings. If ``n_steps`` is None, K is the number of true classes.
        seeds: each fit's ``random_state``.
        cache_directory: where to keep each fit's scores, so that another call resumes. It cannot
            be combined with ``measure_fit`` or custom components, whose code is not in the key.
        measure_fit: returns more values from a fitted estimator, to add to ``by_seed``.
        on_scores: called with each seed, its scores, and whether they were cached.

    Returns:
        One entry of ``activities`` in the output of `stepseg evaluate --json`.
    """
    is_custom = estimator.embedding is not None or estimator.emissions is not None
    if cache_directory and (measure_fit or is_custom):
        raise InputError("measure_fit and custom components are not cached; omit cache_directory")
    checksum = _hash_activity(activity) if cache_directory else ""
    by_seed = []
    for seed in seeds:
        segmenter = configure_estimator(estimator, activity, seed)
        path = cache_directory and cache_directory / _get_entry_name(checksum, segmenter)
        scores = _read_scores(path) if path else {}
        if not (is_cached := bool(scores)):
            scores = activity.truth.score(segmenter.fit(activity.features).labels_)
            scores |= measure_fit(segmenter) if measure_fit else {}
            if path:
                _write_scores(path, scores)
        by_seed.append(scores)
        on_scores(seed, scores, is_cached)
    n_steps = estimator.n_steps or activity.n_steps
    equal_split = [np.arange(len(x)) * n_steps // len(x) for x in activity.features.values()]
    summary = _summarise_seeds(by_seed, activity.truth.score(equal_split))
    return summary | {"n_steps": n_steps} | activity.truth.describe()


def combine_activities(results: Sequence[Result]) -> Result:
    """The ``overall`` scores of `stepseg evaluate --json`, from results of `evaluate_activity`."""
    frame_counts = [result["frames"] for result in results]
    by_seed = zip(*(result["by_seed"] for result in results), strict=True)
    summary = _summarise_seeds(
        [average_scores(scores, frame_counts) for scores in by_seed],
        average_scores([result["equal_split"] for result in results], frame_counts),
    )
    return summary | {
        "classes": sorted({label for result in results for label in result["classes"]}),
        "frames": sum(frame_counts),
        "recordings": sum(result["recordings"] for result in results),
        "trimmed": [name for result in results for name in result["trimmed"]],
    }


def average_scores(scores: Sequence[Mapping], frame_counts: Sequence[int]) -> dict[str, float]:
    """Over activities: MoF is weighted by frames, and the other scores are plain means."""
    return {
        name: float(np.average([x[name] for x in scores], weights=weights))
        for name in SCORE_NAMES
        for weights in [frame_counts if name == "mof" else None]
    }


def _summarise_seeds(by_seed: list[dict], equal_split: dict) -> Result:
    values = {name: [scores[name] for scores in by_seed] for name in SCORE_NAMES}
    std = {name: float(np.std(x, ddof=1)) for name, x in values.items()} if by_seed[1:] else None
    means = {name: float(np.mean(x)) for name, x in values.items()}
    return means | {"std": std, "by_seed": by_seed, "equal_split": equal_split}


def _hash_activity(activity: Activity) -> str:
    truth, digest = activity.truth, hashlib.sha256(repr(activity.truth.background).encode())
    segments = [part for labels in truth.labels for part in find_segments(labels)]
    for array in (*activity.features.values(), *truth.indices, *segments):
        digest.update(f"{array.shape}{array.dtype}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


@cache
def _hash_source_code() -> str:
    """The version number would not reflect an edit to the method between two experiments."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def _get_entry_name(activity_checksum: str, segmenter: StepSegmenter) -> str:
    params = sorted((segmenter.get_params() | {"progress": None}).items())
    key = repr((activity_checksum, _hash_source_code(), params))
    return f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"


def _read_scores(path: Path) -> dict[str, float]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        entry = json.loads(path.read_bytes())
        if entry["format"] == FORMAT:
            return {name: float(entry["scores"][name]) for name in SCORE_NAMES}
    return {}


def _write_scores(path: Path, scores: Mapping[str, float]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps({"format": FORMAT, "scores": scores}))

"""The estimator: the one place where embeddings, models and inference meet."""

from stepseg.estimator.segmenter import StepSegmenter

__all__ = ["StepSegmenter"]

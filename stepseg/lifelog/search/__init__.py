"""Find moments in an index."""

from stepseg.lifelog.search.lifelog import Lifelog
from stepseg.lifelog.search.results import Moment, Photo, Results

__all__ = ["Lifelog", "Moment", "Photo", "Results"]

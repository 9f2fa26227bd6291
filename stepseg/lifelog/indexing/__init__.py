"""Read photos and tables into the index."""

from stepseg.lifelog.indexing.run import IndexReport, index_folder

__all__ = ["IndexReport", "index_folder"]

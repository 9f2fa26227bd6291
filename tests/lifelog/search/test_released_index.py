"""An index written by an earlier release opens, with all its content."""

import shutil
from datetime import datetime
from pathlib import Path

RELEASE = Path(__file__).parents[2] / "fixtures" / "98bc874"


def test_released_index_is_searchable(album):
    shutil.copyfile(RELEASE / "lifelog.db", album.db)
    best = album.search("pizza after the train, in Dublin")[0]
    assert (best.image, best.start) == ("pizza.jpg", datetime(2024, 3, 8, 19))
    assert album.found("dinner with friends")[0] == "pizza.jpg"
    assert album.found("Carraig Donn")[0] == "sign.jpg"

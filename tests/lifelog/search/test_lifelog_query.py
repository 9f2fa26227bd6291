from contextlib import suppress
from datetime import date, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepseg.errors import InputError
from stepseg.lifelog.photos.capture import to_seconds
from stepseg.lifelog.query.filters import passing
from stepseg.lifelog.query.parser import Context, parse_filters, parse_query

WEDNESDAY = date(2024, 3, 13)
CONTEXT = Context({"dublin", "home", "nice", "new york"}, {2015, 2016}, WEDNESDAY)


@pytest.mark.parametrize(
    ("sentence", "text", "labels"),
    [
        ("pizza, a Friday evening", "pizza", ["Friday", "evening"]),
        ("Find the moment in 2015 and 2016 when I had beer", "I had beer", ["2015", "2016"]),
        ("cake on the 3rd of May, 2015", "cake", ["2015-05-03"]),
        ("cake Sept 3 2015", "cake", ["2015-09-03"]),
        ("cake 22.10.2008", "cake", ["2008-10-22"]),
        ("cake 03/04/2015", "cake", ["2015-03-04", "2015-04-03"]),
        ("cake between 1 and 5 March 2015", "cake", ["2015-03-01 to 2015-03-05"]),
        ("cake from December to January 2016", "cake", ["December 2015 to January 2016"]),
        ("cake march or april 2015", "cake", ["March 2015", "April 2015"]),
        ("cake before 2015-03-06", "cake", ["until 2015-03-05"]),
        ("cake after March 2015", "cake", ["since 2015-04-01"]),
        ("cake on 29 February", "cake", ["29 February"]),
        ("cake. It was a Saturday in August.", "cake", ["August", "Saturday"]),
        ("cake last Friday", "cake", ["2024-03-08"]),
        ("cake last Wednesday", "cake", ["2024-03-06"]),
        ("cake last weekend", "cake", ["2024-03-09 to 2024-03-10"]),
        ("cake two months ago", "cake", ["January 2024"]),
        ("cake yesterday afternoon", "cake", ["2024-03-12", "afternoon"]),
        ("cake not on a Friday or Saturday", "cake", ["not Friday", "not Saturday"]),
        ("cake, 11 to 2pm", "cake", ["11:00 to 14:00"]),
        ("cake at 7:30 pm", "cake", ["18:45 to 20:15"]),
        ("cake in the early morning, before six am", "cake", ["03:00 to 06:00"]),
        ("cake at home, not in Dublin", "cake", ["in home", "not in Dublin"]),
        ("cake, not in my home", "cake", ["not in home"]),
        ("cake in New York or Dublin", "cake", ["in New York", "in Dublin"]),
        ("a nice flight to Dublin", "a nice flight to Dublin", []),
        ("we may march with June to room 2010", "we may march with June to room 2010", []),
        (
            "a cat sat in the sun by an evening dress",
            "a cat sat in the sun by an evening dress",
            [],
        ),
    ],
)
def test_filters_are_read_and_read_back(sentence, text, labels):
    query = parse_query(sentence, CONTEXT)
    assert (query.text, list(map(str, query.filters))) == (text, labels)
    assert parse_filters(labels, CONTEXT) == query.filters


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("cat, not dog", ("cat", ("dog",), "", "")),
        ("cat -dog", ("cat", ("dog",), "", "")),
        ("beach without people or boats", ("beach", ("people", "boats"), "", "")),
        ("a no parking sign, not far away", ("a no parking sign, not far away", (), "", "")),
        (
            "a bathroom with no toilet and a bucket",
            ("a bathroom and a bucket", ("toilet",), "", ""),
        ),
        ("a room without a bath and a sink", ("a room", ("bath", "sink"), "", "")),
        ("the Do Not Walk sign", ("the Do Not Walk sign", (), "", "")),
        ("a sink has not been fitted", ("a sink has not been fitted", (), "", "")),
        ("pizza after the train", ("pizza", (), "the train", "")),
        ("After the train, pizza", ("pizza", (), "the train", "")),
        ("coffee before a flight, after a taxi", ("coffee", (), "a taxi", "a flight")),
        ("ironing. Afterwards I went to a party", ("ironing", (), "", "I went to a party")),
        ("a dog chasing after a ball", ("a dog chasing after a ball", (), "", "")),
    ],
)
def test_exclusions_and_what_came_around(sentence, expected):
    query = parse_query(sentence, CONTEXT)
    assert (query.text, query.excluded, query.earlier, query.later) == expected


@pytest.mark.parametrize(
    ("sentence", "doubted"),
    [
        ("a man without a shirt is climbing", ("shirt",)),
        ("a man without a shirt is climbing -dog", ("shirt",)),
        ("cat -dog on a sofa", ()),
        ("cat, not dog, on a sofa", ()),
        ("beach without people in March 2015", ()),
        ("beach without people but not in the rain", ()),
    ],
)
def test_a_denial_is_firm_unless_its_clause_goes_on(sentence, doubted):
    query = parse_query(sentence, CONTEXT)
    assert query.excluded
    assert query.doubted == doubted


def test_without_times_in_the_archive_the_words_stay():
    assert parse_query("a nap after lunch in the evening", Context()).text.endswith("the evening")


@pytest.mark.parametrize("sentence", ["2015-02-30", "31 April 2015", "x" * 2001])
def test_impossible_queries_are_refused(sentence):
    with pytest.raises(InputError):
        parse_query(sentence, CONTEXT)


@given(st.lists(st.datetimes(datetime(1960, 1, 1), datetime(2030, 1, 1)), min_size=50, max_size=50))
def test_filters_agree_with_the_calendar(times):
    def friday_night(x):
        return (x.weekday() == 4 and x.hour >= 19) or (x.weekday() == 5 and x.hour < 5)

    seconds = np.array([to_seconds(time) for time in times], float)
    for sentence, holds in {
        "Saturday to Monday": lambda x: x.weekday() in (5, 6, 0),
        "November to February, not in the morning": lambda x: (
            x.month in (11, 12, 1, 2) and not 4 <= x.hour < 12
        ),
        "since 2000-01-01, after 8pm": lambda x: x.year >= 2000 and x.hour >= 20,
        "Friday night": friday_night,
    }.items():
        filters = parse_query(sentence, CONTEXT).filters
        assert passing(filters, seconds, seconds, None).tolist() == list(map(holds, times))


PIECES = """not no or and to - in at on , . after before between since until last this ago
0 1 5 12 24 31 2015 9999 2015-03-06 03/04 00:00 23:59 6pm 12am noon midnight night early March
may Friday weekend Dublin cat then heart rate above ( ) " ſ İ"""


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES.split()), max_size=7).map(" ".join) | st.text(max_size=20))
def test_any_sentence_is_read_or_refused_and_its_labels_read_back(sentence):
    filters = ()
    with suppress(InputError):
        filters = parse_query(sentence, CONTEXT).filters
    for found in filters:
        assert parse_filters([str(found)], CONTEXT) == (found,)

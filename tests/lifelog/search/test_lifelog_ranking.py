import json
import math

import pytest

from stepseg.errors import InputError

OPENING = "pizza with friends, a Friday evening, after the train"


def test_results_are_moments(diary):
    results = diary.search("pizza", 5)
    assert sorted(x.start.day for x in results) == [1, 2, 8, 15, 22]
    assert {(x.size, (x.end - x.start).seconds) for x in results} == {(3, 120)}


def test_before_and_after(diary):
    after = diary.search(OPENING)
    before = diary.search("pizza on a Friday evening before the train")
    assert (after[0].image, before[0].image) == ("8-pizza-1.jpg", "15-pizza-1.jpg")
    assert min(x[0].score - x[1].score for x in (after, before)) > 3


def test_a_day_gives_that_days_photo_alone(album):
    album.add("a.jpg", "pizza", "2024-03-01 19:00")
    album.add("b.jpg", "pizza", "2024-03-02 19:00")
    album.index()
    assert album.found("pizza on 2 March 2024") == ["b.jpg"]


def test_one_occasion_does_not_fill_the_results(album):
    for name, thing, time in [
        ("a", "pizza", "01 19:00"),
        ("b", "train", "01 19:05"),
        ("c", "pizza", "01 19:10"),
        ("d", "pizza", "09 12:00"),
    ]:
        album.add(f"{name}.jpg", thing, f"2024-03-{time}")
    album.index()
    assert album.found("pizza", 3) == ["a.jpg", "d.jpg", "c.jpg"]
    assert album.found("in March 2024") == ["a.jpg", "b.jpg", "c.jpg", "d.jpg"]


def test_a_moment_about_a_thing_comes_before_one_that_touches_on_it(album):
    rows = ["image,caption"]
    for day, captions in ((1, ["bus", "kite", "bus"]), (2, ["kite"] * 3), (3, ["", "kite", ""])):
        for minute, caption in enumerate(captions):
            album.add(f"{day}-{minute}.jpg", "park", f"2024-03-0{day} 12:0{minute}")
            rows.append(f"{day}-{minute}.jpg,{caption}")
    (album.folder / "c.csv").write_text("\n".join(rows))
    album.index()
    scores = {moment.image: moment.score for moment in album.search("kite")}
    # Photos with no caption say nothing against a moment.
    assert scores["3-1.jpg"] == scores["2-1.jpg"] > scores["1-1.jpg"] + 1


def test_the_words_of_a_removed_caption_leave_the_index(album):
    for caption in ("a zeppelin", "a kite"):
        (album.folder / "c.csv").write_text(f"image,caption\na.jpg,{caption}\n")
        album.index()
        assert (b"zeppelin" in album.db.read_bytes()) == ("zeppelin" in caption)


def test_filters_can_be_changed_or_dropped(diary):
    assert diary.found(OPENING, filters=["Saturday"])[0] == "2-pizza-1.jpg"
    assert diary.found("pizza", filters=["not Dublin"])[0] == "22-pizza-1.jpg"
    assert diary.search(OPENING, literal=True).query.filters == ()
    assert diary.search("pizza on a Monday").note == "No photo passes the filters."
    with pytest.raises(InputError, match="'Atlantis' is not a date"):
        diary.search("pizza", filters=["Atlantis"])


@pytest.mark.parametrize("denial", ["without a", "with no", "and not a"])
def test_a_caption_that_denies_the_thing_too_is_found(album, denial):
    rows = f"a.jpg,a man with a hat\nb.jpg,a man {denial} hat\nc.jpg,a hat with no man\n"
    (album.folder / "c.csv").write_text(f"image,caption\n{rows}")
    album.index()
    assert album.found("a man without a hat") == ["b.jpg"]


def test_a_denial_within_a_description_counts_against_a_photo_but_keeps_it(album):
    rows = "a.jpg,a man climbs; a shirt\nb.jpg,a man climbs; a rope\nc.jpg,a bowl of soup\n"
    (album.folder / "c.csv").write_text(f"image,caption\n{rows}")
    album.index()
    scores = {x.image: x.score for x in album.search("a man without a shirt is climbing")}
    assert scores["b.jpg"] > scores["a.jpg"] + 3
    assert "a.jpg" not in album.found("a man is climbing, without a shirt")


def test_captions_that_name_an_excluded_thing_are_left_out(album):
    (album.folder / "c.csv").write_text(
        "image,caption\na.jpg,a cat with two dogs\nb.jpg,a grey cat\n"
    )
    album.index()
    assert album.found("cat, not dog") == ["b.jpg"]


def test_similar_photos_and_feedback(diary):
    assert all("train" in name for name in diary.found(n=4, like="8-train-0.jpg"))
    assert all("train" in name for name in diary.found(n=4, like=diary.folder / "8-train-0.jpg"))
    found = diary.found("pizza or train", 20, right=["15-train-0.jpg"], wrong=["1-pizza-0.jpg"])
    assert found[0] == "15-train-0.jpg"
    assert all("train" in name for name in found[:4])
    assert not any(name.startswith("1-pizza") for name in found)


def test_the_papers_method_is_bm25(album):
    captions = ["red bus", "red red car park", "green tree", "blue sea", "old map"]
    rows = "".join(f"{place}.jpg,{text}\n" for place, text in enumerate(captions))
    (album.folder / "c.csv").write_text(f"image,caption\n{rows}")
    album.index()
    idf = math.log((5 - 2 + 0.5) / (2 + 0.5))
    expected = [
        idf * n * 2.2 / (n + 1.2 * (0.25 + 0.75 * size / 2.4)) for n, size in ((2, 4), (1, 2))
    ]
    results = album.search("the reds", method="paper")
    assert [x.image for x in results] == ["1.jpg", "0.jpg"]
    assert [x.score for x in results] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize("query", ['"sand', "100%", "sand* AND (", "<script>", "ocr:sand' --"])
def test_signs_and_operators_are_text(diary, query, method):
    results = diary.search(query, method=method)
    assert (results[0].image, results.query.text) == ("22-beach-1.jpg", query)


@pytest.mark.parametrize("query", ["%", "*", "AND", '""', "not"])
def test_signs_alone_match_nothing_well(diary, query):
    assert diary.search(query).note == "Nothing matches well."


def test_the_command_line(album, command):
    album.add("a.jpg", "pizza", "2024-03-01 19:00")
    undated = album.add("b\x1b.jpg", "train")
    status, out, _ = command("index", album.folder, "--db", album.db)
    assert (status, "2 images (1 undated) in 2 moments" in out) == (0, True)

    _, out, err = command("search", "pizza on a Friday", "--db", album.db, "--json")
    (moment,) = json.loads(out)
    assert (moment["image"], moment["start"], moment["end"]) == (
        "a.jpg",
        *["2024-03-01T19:00:00"] * 2,
    )
    assert (moment["score"] > 0, "Filters: Friday" in err) == (True, True)

    (moment,) = json.loads(command("search", undated, "--db", album.db, "--json", "-n", 1)[1])
    assert (moment["image"], moment["start"], moment["undated"]) == (undated.name, None, True)
    out = command("search", "train", "--db", album.db)[1]
    assert out.startswith(" 1. undated") and "\x1b" not in out
    out = command("search", "pizza", "on", "Friday", "--db", album.db)[1]  # With no quotes.
    assert "Filters: Friday\n 1. Fri 2024-03-01 19:00 " in out


def test_a_missing_index_is_one_line_and_is_not_made(command, tmp_path):
    status, _, err = command("search", "pizza", "--db", tmp_path / "none.db")
    assert (status, err.count("\n"), "none.db: no such index" in err) == (1, 1, True)
    assert not list(tmp_path.iterdir())

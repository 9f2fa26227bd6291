import os
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from stepseg.errors import InputError
from stepseg.lifelog.indexing import index_folder, pictures

METADATA = """minute_id,utc_time,local_time,timezone,lat,lon,semantic_name,elevation,speed,heart,\
calories,activity_type,steps
20160905_0741,UTC_2016-09-05_07:41,2016-09-05_09:41,Europe/Oslo,69.6496,18.956,\
Airport,9,0,121,2,walking,9
20160905_2330,UTC_2016-09-05_23:30,2016-09-06_01:30,Europe/Oslo,NULL,NULL,NULL,,,60,1,NULL,NULL
"""
CONCEPTS = "".join(
    f"{minute},UTC_2016-09-05_{minute[9:11]}:{minute[11:]},2016-09-05/{minute}51_000.jpg,"
    f"{'man-made,' * 10}{scene},0.8,{'igloo,0.01,' * 4}"
    f"{thing},0.9,1 2 3 4,zebra,0.1,1 2 3 4,NULL,NULL,\n"
    for minute, scene, thing in [
        ("20160905_0741", "airport_terminal", "suitcase"),
        ("20160905_2330", "hotel_room", "kettle"),
    ]
)


def test_days_are_local_days(album):
    album.add("a.jpg", "pizza", "2025-09-11 08:59", offset="+09:00")
    album.index()
    assert album.found("pizza until 2025-09-10") == []
    assert album.found("pizza 2025-09-11") == ["a.jpg"]


def test_a_fresh_copy_keeps_its_capture_date(album, shared_data):
    shutil.copyfile(shared_data / "lifelog/exif/DSCN0010.jpg", album.folder / "DSCN0010.jpg")
    album.index()
    assert album.found("2008-10-22") == ["DSCN0010.jpg"]
    assert album.found("2008-11-01") == album.found("today") == []


def test_gps_added_later_is_found_even_if_the_file_keeps_its_date(album):
    path = album.add("a.jpg", time="2024-01-01 10:00")
    album.add("b.jpg", time="2024-01-02 10:00")
    album.index()
    before = path.stat()
    album.add("a.jpg", time="2024-01-01 10:00", spot=(43.4674, 11.8851))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    album.index()
    assert album.found("park in Arezzo") == ["a.jpg"]


def test_only_changed_files_are_read(album, monkeypatch):
    kept, deleted, moved = (album.add(f"{name}.jpg") for name in ("kept", "deleted", "moved"))
    album.index()
    deleted.unlink()
    (album.folder / "trip").mkdir()
    moved = moved.rename(album.folder / "trip" / "renamed.jpg")
    opened = []
    read = pictures.read_capture
    monkeypatch.setattr(pictures, "read_capture", lambda *x: opened.append(x[0]) or read(*x))
    report = album.index()
    assert (report.embedded, report.reused, report.unchanged, report.removed) == (0, 1, 1, 1)
    assert opened == [moved]
    assert {moment.photo.path for moment in album.search("park")} == {kept, moved}


def test_two_files_that_swap_names_keep_their_own_content(album):
    a, b = album.add("a.jpg", "pizza"), album.add("b.jpg", "train")
    album.index()
    first, second = a.read_bytes(), b.read_bytes()
    a.write_bytes(second)
    b.write_bytes(first)
    album.index()
    assert (album.found("pizza")[0], album.found("train")[0]) == ("b.jpg", "a.jpg")


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_an_unmounted_drive_is_an_error_and_the_index_is_kept(album, leaves_mount_point):
    album.add("a.jpg")
    album.index()
    album.folder.rename(album.folder.with_name("away"))
    if leaves_mount_point:
        album.folder.mkdir()
    with pytest.raises(InputError, match="mount"):
        album.index()
    assert album.found("park") == ["a.jpg"]


def test_a_second_folder_adds_and_a_moved_folder_is_followed(album, tmp_path):
    album.add("a.jpg")
    album.index()
    album.folder = tmp_path / "photos 2"
    album.add("b.jpg")
    album.index()
    album.folder = album.folder.rename(tmp_path / "elsewhere")
    assert album.index().images == 2
    assert album.photo("b.jpg").path == tmp_path / "elsewhere" / "b.jpg"
    assert album.models.embedded == 2


def test_a_stopped_run_carries_on(album, monkeypatch):
    for number in range(6):
        album.add(f"{number}.jpg")

    def save_three(store, job, *rest):
        if job.path.stem == "3":
            raise KeyboardInterrupt
        save(store, job, *rest)

    save = pictures._save
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pictures, "_save", save_three)
        album.index()
    assert "index" in album.search("park").note
    report = album.index()
    assert (report.unchanged, report.embedded, report.images) == (3, 3, 6)


def test_search_works_before_ocr_and_sees_its_text_after(album):
    album.add("plain.jpg")
    album.add("sign.jpg", width=77)
    early = []
    album.index(on_searchable=lambda _: early.append(album.search("Carraig Donn")))
    assert (len(early[0]), early[0].note) == (2, "Nothing matches well.")
    results = album.search("Carraig Donn")
    assert (results[0].image, results.note) == ("sign.jpg", "")


def test_bad_files_are_named_others_counted_and_none_written(album):
    good = album.add("good.jpg")
    (album.folder / "cut.jpg").write_bytes(good.read_bytes()[:-40])
    for name in ("empty.png", "a.MOV", "b.mp4", "c.cr2", "._good.jpg", ".DS_Store"):
        (album.folder / name).touch()
    before = {path: (path.stat().st_ctime_ns, path.read_bytes()) for path in album.folder.iterdir()}
    report = album.index()
    assert (report.images, report.skipped) == (1, {"video": 2, "RAW": 1})
    assert [line.split(":")[0] for line in report.unreadable] == [
        str(album.folder / name) for name in ("cut.jpg", "empty.png")
    ]
    assert {x: (x.stat().st_ctime_ns, x.read_bytes()) for x in album.folder.iterdir()} == before


def test_a_deleted_photo_leaves_no_trace(album):
    album.add("kept.jpg")
    secret = album.add("sign.jpg", width=77)
    album.index()
    secret.unlink()
    album.index()
    assert b"carraig" not in album.db.read_bytes().lower()
    assert album.db.stat().st_mode & 0o077 == 0


def test_other_files_and_formats_are_refused_untouched(album):
    album.add("a.jpg")
    album.db.write_text("my thesis " * 200)
    with pytest.raises(InputError, match="not a whole lifelog index"):
        album.index()
    assert album.db.read_text() == "my thesis " * 200
    album.db.unlink()
    album.index()
    with closing(sqlite3.connect(album.db)) as store:
        store.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="format 99"):
        album.open()


def test_an_open_index_follows_new_photos(album):
    album.add("a.jpg")
    album.index()
    with album.open() as lifelog:
        assert len(lifelog.search("pizza")) == 1
        album.add("b.jpg", "pizza")
        album.index()
        assert lifelog.search("pizza")[0].image == "b.jpg"


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("with_picture", [False, True])
def test_imageclef_tables(album, separator, with_picture):
    metadata = METADATA.replace(",121,", ",１２１,").replace(",", separator)
    (album.folder / "metadata.csv").write_text(f"Export\n\n{metadata}", "utf-8")
    (album.folder / "concepts.csv").write_text(CONCEPTS.replace(",", separator))
    if with_picture:
        album.add("2016-09-05/20160905_074151_000.JPG")
    assert album.index().images == 2
    airport = album.photo("20160905_074151_000")
    assert (airport.time, airport.offset) == (datetime(2016, 9, 5, 9, 41, 51), 120)
    assert (airport.place, airport.activity, airport.heart) == (
        "Airport, Tromsø, Norway",
        "walking",
        121,
    )
    assert airport.tags.endswith("man-made, airport terminal, suitcase, walking")
    assert (airport.path is not None) == with_picture
    for query in ("in Tromso", "at the airport", "heart rate above 100", "on a Monday"):
        assert album.found(query) == [airport.image]
    assert album.found("kettle")[0] == album.found("2016-09-06")[0] == "20160905_233051_000.jpg"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", "image,caption\nx/a.jpg,feeding the ducks\n"),
        ("c.csv", "My captions\n\nDescription;File Name\r\nfeeding the ducks;x\\A.JPG\r\n;\r\n"),
        ("c.tsv", "Title\nfeeding the ducks\tx/a.jpg\n"),
        ("c.jsonl", '{"file": "x/a", "captions": ["feeding the ducks"]}\n'),
    ],
)
def test_captions_reach_the_photo_that_they_name(album, tmp_path, name, text):
    wanted = album.add("x/a.jpg")
    album.add("y/a.jpg")
    (tmp_path / name).write_text(text)
    album.index(tables=[tmp_path / name])
    assert album.index().images == 2  # The table is remembered.
    assert [(x.photo.path == wanted, x.photo.caption) for x in album.search("duck")] == [
        (True, "feeding the ducks"),
        (False, ""),
    ]


@pytest.mark.parametrize(
    "time", ["2015-02-23 19:08", "23/02/2015 19:08", "2015-02-23 7:08 PM", "23 Feb 2015 19:08"]
)
def test_times_in_a_table_may_be_spelled_any_clear_way(album, time):
    (album.folder / "c.csv").write_text(f"image,caption,time\na.jpg,tea,{time}\n")
    album.index()
    assert album.photo("a").time == datetime(2015, 2, 23, 19, 8)


def test_an_unclear_date_in_a_table_is_named(album):
    (album.folder / "c.csv").write_text("image,caption,time\na.jpg,tea,03/04/2015 19:08\n")
    with pytest.raises(InputError, match=r"day or the month first; write times like"):
        album.index()


def test_odd_names_and_sidecars_do_not_stop_a_run(album, tmp_path):
    for name in ("two\nlines.jpg", "a.jpg", "b.jpg"):
        album.add(name)
    (album.folder / "a.xmp").write_text('<?xml version="1.0" encoding="x-mac-none"?><a/>')
    (album.folder / "b.jpg.json").write_text(r'{"geoData": {}, "description": "cut \ud83d"}')
    (tmp_path / "c.jsonl").write_text(r'{"file": "a.jpg", "caption": "tea\ud83d"}')
    report = album.index(tables=[tmp_path / "c.jsonl"])
    assert (report.embedded, report.unreadable) == (3, [])
    assert [album.photo(name).caption for name in "ab"] == ["tea", "cut"]


def test_a_changed_or_deleted_table_is_followed(album):
    album.add("a.jpg")
    table = album.folder / "c.csv"
    for caption in ("geese", "swans and more"):
        table.write_text(f"image,caption\na.jpg,{caption}\n")
        album.index()
        assert album.photo("a.jpg").caption == caption
    table.unlink()
    album.index()
    assert album.photo("a.jpg").caption == ""


def test_an_unknown_table_is_an_error_only_if_it_was_asked_for(album):
    album.add("a.jpg")
    (album.folder / "budget.csv").write_text("item,cost\ntea,3\n")
    assert album.index().skipped == {"other table": 1}
    with pytest.raises(InputError, match=r"budget\.csv: is not a table of captions"):
        album.index(tables=[album.folder / "budget.csv"])


def test_an_empty_folder_makes_no_index(album):
    with pytest.raises(InputError, match="has no JPEG"):
        index_folder(album.folder, album.db)
    assert not album.db.exists()

import csv
import io
import json
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from PIL.TiffImagePlugin import IFDRational

from stepseg.lifelog.photos.capture import time_in_name
from stepseg.lifelog.photos.images import open_upright, read_capture
from stepseg.lifelog.photos.places import name_places

XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><r:RDF xmlns:r="r"><r:Description
 xmlns:e="e" xmlns:d="d" e:GPSLatitude="33,52.2S" e:GPSLongitude="151,12.6E">
 <e:DateTimeOriginal>2019-01-02T03:04:05.5+11:00</e:DateTimeOriginal>
 <d:description><r:Alt><r:li>Ferry &amp; fog</r:li></r:Alt></d:description>
</r:Description></r:RDF></x:xmpmeta>"""


def test_real_camera_files_read_as_expected(shared_data):
    folder = shared_data / "lifelog" / "exif"
    rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    assert len(rows) == 24
    for row in rows:
        time, offset, spot, _ = read_capture(folder / row["file"])
        assert (f"{time:%Y:%m:%d %H:%M:%S}" if time else "") == row["datetime_original"]
        if row["offset_original"]:
            assert offset == 60 * int(row["offset_original"][:3])
        expected = (float(row["lat"]), float(row["lon"])) if row["lat"] else None
        assert spot == pytest.approx(expected, abs=1e-6)
        size = int(row["width"]), int(row["height"])
        turned = row["format"] == "JPEG" and row["orientation"] in ("6", "8")
        assert open_upright(folder / row["file"]).size == (size[::-1] if turned else size)


def test_every_orientation_shows_the_same_picture(shared_data):
    paths = sorted((shared_data / "lifelog" / "exif").glob("landscape_*.jpg"))
    first, *rest = (np.asarray(open_upright(path, 100).resize((40, 30)), float) for path in paths)
    assert len(rest) == 4
    assert (
        max(np.abs(other - first).mean() for other in rest)
        < np.abs(first[:, ::-1] - first).mean() / 2
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_turning_agrees_with_pillow(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.arange(18, dtype=np.uint8).reshape(2, 3, 3)).save(
        tmp_path / "a.png", exif=exif
    )
    with Image.open(tmp_path / "a.png") as image:
        np.testing.assert_array_equal(
            open_upright(tmp_path / "a.png"), ImageOps.exif_transpose(image)
        )


@settings(max_examples=200)
@given(st.dictionaries(st.integers(6, 120), st.integers(0, 12), max_size=5))
def test_damaged_exif_never_hides_a_picture(damage):
    exif, file = Image.Exif(), io.BytesIO()
    exif.update({0x0112: 6, 0x010F: "maker", 0x011A: 72.0})
    exif.get_ifd(0x8825).update({1: "N", 2: (1, 2, 3), 3: "E", 4: (4, 5, 6)})
    tags = bytes(damage.get(place, byte) for place, byte in enumerate(exif.tobytes()))
    Image.new("RGB", (8, 8)).save(file, "WEBP", exif=tags)
    assert open_upright(file).size == (8, 8)


def test_a_jpeg_renamed_to_heic_opens_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "a.HEIC", "JPEG", exif=exif)
    assert open_upright(tmp_path / "a.HEIC").size == (20, 40)


@pytest.mark.parametrize(
    ("mode", "value", "seen"), [("RGBA", (0, 0, 0, 0), 255), ("I;16", 32768, 128), ("L", 9, 9)]
)
def test_clear_and_deep_pictures_keep_their_look(tmp_path, mode, value, seen):
    Image.new(mode, (8, 8), value).save(tmp_path / "a.png")
    assert open_upright(tmp_path / "a.png").getpixel((0, 0)) == (seen,) * 3


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_a_gps_date_of_1970_does_not_count(album, suffix):
    path = album.add(f"a.{suffix}", time="2024-05-06 07:08", gps={29: "1970:01:01", 7: (0, 0, 0)})
    assert read_capture(path).time == datetime(2024, 5, 6, 7, 8)


@pytest.mark.parametrize("empty", [(IFDRational(0, 0),) * 3, (0, 0, 0)])
def test_an_empty_position_is_no_place(album, empty):
    album.add("a.jpg", gps={1: "N", 2: empty, 3: "E", 4: empty})
    assert album.index().embedded == 1
    assert album.photo("a.jpg").place == ""


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("b00001213_21i6bq_20150306_174403e.jpg", "2015-03-06 17:44:03"),
        ("20160813_090138_000", "2016-08-13 09:01:38"),
        ("Screenshot 2024-01-02 at 10.11.12.png", "2024-01-02 10:11:12"),
        ("1000268201_693b08cb0e.jpg", None),
        ("20161399_250000.jpg", None),
    ],
)
def test_times_in_names(name, time):
    assert time_in_name(name) == (time and datetime.fromisoformat(time))


def test_towns_are_named_with_their_city_and_country():
    spots = [(43.4674, 11.8851), (48.8867, 2.3431), (39.1, -94.58), (-45, -130), None]
    arezzo, montmartre, kansas, ocean, none = name_places(spots)
    assert arezzo == "Arezzo, Italy"
    assert montmartre.endswith("Paris, France")
    assert kansas == "Kansas City, Missouri, United States"
    assert ocean == none == ""


@pytest.mark.parametrize(
    ("photo", "sidecar"),
    [
        ("a.jpg", "a.jpg.json"),
        ("a.JPG", "a.jpg.supplemental-metadata.json"),
        ("a(1).jpg", "a.jpg.supplemental-metadata(1).json"),
        ("a-edited.jpg", "a.jpg.json"),
        ("x" * 30 + ".jpg", "x" * 30 + ".jpg.supplementa.json"),
    ],
)
def test_takeout_times_become_local_to_their_place(album, photo, sidecar):
    album.add(photo)
    record = {
        "description": "ramen with Ken",
        "photoTakenTime": {"timestamp": "1757548740"},  # 2025-09-10 23:59 UTC
        "geoData": {"latitude": 35.0116, "longitude": 135.7681},
    }
    (album.folder / sidecar).write_text(json.dumps(record))
    album.index()
    found = album.photo(photo)
    assert (found.time, found.offset) == (datetime(2025, 9, 11, 8, 59), 540)
    assert (found.caption, found.place[-5:]) == ("ramen with Ken", "Japan")


@pytest.mark.parametrize("sidecar", ["a.xmp", "a.jpg.XMP"])
def test_an_xmp_sidecar_corrects_exif_without_a_new_embedding(album, sidecar):
    album.add("a.jpg", time="2001-01-01 00:00")
    album.index()
    (album.folder / sidecar).write_text(XMP)
    album.index()
    found = album.photo("a.jpg")
    assert (found.time, found.offset) == (datetime(2019, 1, 2, 3, 4, 5), 660)
    assert found.place.endswith("Sydney, Australia")
    assert (found.caption, album.models.embedded) == ("Ferry & fog", 1)

"""Find photo files, open them upright, and read when and where they were taken."""

import io
import os
import struct
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from stepseg.errors import InputError
from stepseg.lifelog.networks.runtime import require_lifelog_extra
from stepseg.lifelog.photos.capture import Capture, parse_clock, position, time_in_name
from stepseg.lifelog.photos.sidecars import Sidecars, read_takeout, read_xmp

if TYPE_CHECKING:
    from PIL.Image import Image

PHOTO_SUFFIXES = frozenset((".jpg", ".jpeg", ".jfif", ".png", ".webp", ".heic", ".heif", ".hif"))
THUMBNAIL_SIDE = 400
SKIPPED_KINDS = {
    "video": ".mp4 .mov .m4v .avi .mkv .3gp .webm .mts .m2ts .mpg .wmv .mp",
    "RAW": ".dng .cr2 .cr3 .crw .nef .nrw .arw .orf .rw2 .raf .pef .srw .raw",
    "other picture": ".gif .tif .tiff .bmp .avif .jxl .psd .svg",
}
_KIND_OF = {suffix: kind for kind, suffixes in SKIPPED_KINDS.items() for suffix in suffixes.split()}
_SYSTEM_FOLDERS = ("@eaDir", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found")
_EXIF, _GPS, _ORIENTATION = 0x8769, 0x8825, 0x0112
_TURNS: dict[Any, str] = {
    **{2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM"},
    **{5: "TRANSPOSE", 6: "ROTATE_270", 7: "TRANSVERSE", 8: "ROTATE_90"},
}
_TIME_AND_OFFSET_TAGS = ((0x9003, 0x9011), (0x9004, 0x9012))  # Taken, then digitised; never edited.


class Listing(NamedTuple):
    photos: list[Path]
    skipped: Counter[str]  # Videos, RAW files and other pictures, by kind.
    others: list[Path]  # Every other file: sidecars and tables are among them.
    closed: list[Path]  # Folders that could not be listed.


def find_photos(folder: Path) -> Listing:
    """What lies below ``folder``, in order of name, without hidden files and folders."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder; check the path, and that its drive is mounted")
    found = Listing([], Counter(), [], [])
    for parent, folders, names in os.walk(
        folder, onerror=lambda error: found.closed.append(Path(error.filename))
    ):
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in _SYSTEM_FOLDERS)
        found.skipped.update("linked folder" for f in folders if Path(parent, f).is_symlink())
        for path in (Path(parent, name) for name in sorted(names) if name[0] != "."):
            suffix = path.suffix.lower()
            if suffix in _KIND_OF:
                found.skipped[_KIND_OF[suffix]] += 1
            else:
                (found.photos if suffix in PHOTO_SUFFIXES else found.others).append(path)
    return found


@cache
def _prepare_pillow() -> None:
    require_lifelog_extra()
    import pillow_heif
    from PIL import Image

    pillow_heif.register_heif_opener()
    if Image.MAX_IMAGE_PIXELS:  # Phones take 200 megapixels, and Pillow would refuse them.
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, 210_000_000)


@contextmanager
def _opened(source: Path | IO[bytes]) -> Iterator["Image"]:
    _prepare_pillow()
    from PIL import Image

    warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # Of odd EXIF, which is common.
    name = source if isinstance(source, Path) else "this file"
    try:
        with Image.open(source, formats=("JPEG", "PNG", "WEBP", "HEIF")) as image:
            yield image
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{name}: is not a JPEG, PNG, WebP or HEIC photo") from error
    except (
        *(OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error),
        Image.DecompressionBombError,
    ) as error:
        cause = str(getattr(error, "strerror", None) or error).strip()
        raise InputError(f"{name}: cannot be read ({cause}); copy it again") from error


def open_upright(source: Path | IO[bytes], side: int | None = None) -> "Image":
    """The photo in RGB, turned as its EXIF says.

    Given ``side``, it may come back smaller, which is much faster, but with no side under that.
    """
    with _opened(source) as image:
        from PIL import Image

        if side:
            image.draft("RGB", (side, side))
        image.load()
        # ImageOps.exif_transpose would also write the EXIF again, and fails on odd tags.
        if turn := _TURNS.get(_tags(image)[0].get(_ORIENTATION)):
            image = image.transpose(Image.Transpose[turn])
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white.
            image = image.point(lambda value: value / 256)
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return image.convert("RGB").reduce(max(1, min(image.size) // (2 * side)) if side else 1)


def to_jpeg(image: "Image", side: int) -> bytes:
    """The picture alone, with no metadata, shrunk until no side is over ``side``."""
    small, file = image.copy(), io.BytesIO()
    small.thumbnail((side, side))
    small.info = {}
    small.save(file, "JPEG", quality=80)
    return file.getvalue()


def read_capture(path: Path, sidecars: Sidecars | None = None) -> Capture:
    """When and where a photo was taken.

    Each comes from the first of these that has it: an XMP sidecar, where editors keep corrections;
    EXIF; XMP inside the file; a Google Takeout sidecar; the file's name. The file's own date and
    the time of the last edit never count.
    """
    sidecars = sidecars or Sidecars()
    with _opened(path) as image:
        inside = _read_exif(*_tags(image)).filled_from(read_xmp(image.info.get("xmp") or b""))
    capture = read_xmp(sidecars.xmp.read_bytes()).filled_from(inside) if sidecars.xmp else inside
    if sidecars.takeout:
        capture = capture.filled_from(read_takeout(sidecars.takeout, capture.position))
    return capture.filled_from(Capture(time_in_name(path.name)))


def _tags(image: "Image") -> tuple[dict[int, Any], dict[int, Any]]:
    """EXIF's tags, and its GPS tags. Broken EXIF does not make a picture unreadable."""
    try:
        exif = image.getexif()
        return {**exif, **exif.get_ifd(_EXIF)}, exif.get_ifd(_GPS)
    except (SyntaxError, ValueError, TypeError, struct.error):
        return {}, {}


def _read_exif(tags: dict[int, Any], gps: dict[int, Any]) -> Capture:
    capture = Capture(position=position(_degrees(gps, 2, "S"), _degrees(gps, 4, "W")))
    for time, offset in _TIME_AND_OFFSET_TAGS:
        clock = "".join(str(tags.get(tag, "")).strip("\0 ") for tag in (time, offset))
        capture = capture.filled_from(parse_clock(clock))
    return capture


def _degrees(gps: dict[int, Any], tag: int, negative: str) -> float | None:
    try:
        degrees = sum(float(part) / 60**place for place, part in enumerate(gps[tag]))
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None
    if not gps[tag]:
        return None
    return -degrees if str(gps.get(tag - 1, "")).upper().startswith(negative) else degrees

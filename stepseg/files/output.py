"""Replace a folder's results without ever losing a file that stepseg did not write."""

import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from stepseg.errors import InputError

FORMAT = 1
MANIFEST = ".stepseg.json"  # The checksum of each file that stepseg wrote in this folder.
CLUTTER = (".DS_Store", "Thumbs.db", "desktop.ini")


def file_name(name: str) -> str:
    """A recording's name as a path that stays inside its folder, and is not hidden.

    >>> file_name("day 1/a"), file_name("../a")
    ('day 1/a', '%2E.%2Fa')
    """
    is_plain = all(part and not part.startswith(".") for part in name.split("/"))
    forbidden = '<>:"\\|?*' if os.name == "nt" else ""
    if is_plain and not any(letter < " " or letter in forbidden for letter in name):
        return name
    return quote(name, safe=" ").replace(".", "%2E", 1)


def written_files(folder: Path) -> dict[str, int]:
    try:
        return dict(json.loads((folder / MANIFEST).read_bytes())["files"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return {}


def check_replaceable(folder: Path, entries: Collection[str], edited: Collection[str] = ()) -> None:
    """Refuse if writing ``entries`` would fail, or lose any changed file but those ``edited``."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest}: is not a folder that can be written to; choose another --out")
    ours = written_files(folder)
    for name, path in _files_under(folder, entries):
        if name not in edited and (name not in ours or ours[name] != _checksum(path)):
            fault = "was edited after stepseg wrote it," if name in ours else "is not stepseg's"
            raise InputError(f"{path}: {fault} and would be lost; move it elsewhere first")


@contextmanager
def replacing(
    folder: Path, entries: Collection[str], edited: Collection[str] = ()
) -> Iterator[Path]:
    """Yield a scratch folder whose ``entries`` replace those of ``folder`` if the block ends."""
    check_replaceable(folder, entries, edited)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".stepseg-", dir=folder))
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir()
        yield new
        check_replaceable(folder, entries, edited)
        replaced = dict(_files_under(folder, entries))
        files = {name: crc for name, crc in written_files(folder).items() if name not in replaced}
        files |= {name: _checksum(path) for name, path in _files_under(new, entries)}
        (new / MANIFEST).write_text(json.dumps({"format": FORMAT, "files": files}, indent=1))
        _swap(folder, new, old, [*entries, MANIFEST])
        shutil.rmtree(old, ignore_errors=True)
    finally:
        # Earlier results that could be neither replaced nor put back stay in the scratch folder.
        if not any(path.is_file() for path in old.rglob("*")):
            shutil.rmtree(scratch)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces ``path`` if the block raises no error. For caches."""
    with tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory:
        yield (temporary_path := Path(temporary_directory, path.name))
        temporary_path.replace(path)


def _swap(folder: Path, new: Path, old: Path, entries: Collection[str]) -> None:
    moves = [(folder / entry, old / entry) for entry in entries if (folder / entry).exists()]
    moves += [(new / entry, folder / entry) for entry in entries if (new / entry).exists()]
    for _, destination in moves:
        destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        for source, destination in moves:
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(moves):
            if destination.exists() and not source.exists():
                destination.rename(source)
        raise


def _files_under(folder: Path, entries: Collection[str]) -> Iterator[tuple[str, Path]]:
    for entry in entries:
        for path in (folder / entry, *sorted((folder / entry).rglob("*"))):
            if path.is_file() and path.name not in CLUTTER and not path.name.startswith("._"):
                yield path.relative_to(folder).as_posix(), path


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum

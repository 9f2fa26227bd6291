"""Find the files of recordings or of labels, and give each a name."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from stepseg.errors import InputError
from stepseg.files.output import CLUTTER, written_files
from stepseg.files.video.extracted import is_extracted

VIDEOS = (".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg", ".wmv")
ARRAYS = (".npy", ".npz", ".mat", ".h5", ".hdf5")
TABLES = (".csv", ".tsv", ".txt", ".dat", ".gz", ".xlsx", ".parquet")
_LABELS = ("", ".txt", ".csv", ".tsv", ".xlsx", ".npy", ".labels", ".eaf", ".boris", ".vtt", ".srt")
_RECORDING_FOLDERS = ("features", "videos")
_LABEL_FOLDERS = ("groundTruth", "ground_truth", "truth", "labels", "segments", "annotations")
_SIDE_FOLDERS = ("mapping", "splits", "__MACOSX")
_NOTES = ("readme", "license", "licence")


def find_recordings(inputs: Sequence[Path]) -> tuple[dict[str, Path], list[Path]]:
    """Files by name, and those left out: of other kinds, or lying beside videos."""
    paths: set[Path] = set()
    left_out = []
    for given in inputs:
        folder = _inner(given, _RECORDING_FOLDERS)
        files = _files_in(folder, _LABEL_FOLDERS + _SIDE_FOLDERS, with_output=False)
        found = (
            [path for path in files if path.suffix.lower() in VIDEOS]
            or [path for path in files if path.suffix.lower() in ARRAYS + TABLES]
            or [path for path in files if path == given and not path.suffix]
        )
        if not found:
            fault = (
                "is not a kind of file that stepseg reads"
                if given.is_file()
                else "holds no recordings"
            )
            raise InputError(f"{folder}: {fault}; give {' '.join(VIDEOS + ARRAYS + TABLES)} files")
        left_out += sorted(set(files) - set(found))
        paths.update(found)
    return _by_name(paths, VIDEOS + ARRAYS + TABLES), left_out


def find_videos(given: Path) -> dict[str, Path]:
    files = _files_in(_inner(given, ("videos",)), _SIDE_FOLDERS, with_output=False)
    if not (videos := [path for path in files if path.suffix.lower() in VIDEOS]):
        raise InputError(f"{given}: holds no videos; give {' '.join(VIDEOS)} files")
    return _by_name(videos, VIDEOS)


def find_datasets(given: Path) -> dict[Path, Path]:
    """Each directory of recordings in ``given`` or its sub-directories, and that of its truth."""
    candidates = [given]
    if _inner(given, _RECORDING_FOLDERS) == given:
        candidates = [path for path in sorted(given.iterdir()) if not _is_clutter(path)]
    datasets = {}
    for directory in candidates:
        if (recordings := _inner(directory, _RECORDING_FOLDERS)) != directory:
            datasets[recordings] = _inner(directory, _LABEL_FOLDERS)
            if datasets[recordings] == directory:
                raise InputError(f"{directory}: has no groundTruth/ or labels/; add the truth")
    if not datasets:
        raise InputError(f"{given}: has no features/ or videos/; give the directory above them")
    return datasets


def find_labels(given: Path, *, predicted: bool = False) -> dict[str, Path]:
    folder = _inner(given, ("labels",) if predicted else _LABEL_FOLDERS)
    files = _files_in(folder, _SIDE_FOLDERS, with_output=True)
    found = [path for path in files if path == given or _may_hold_labels(path)]
    if not found:
        raise InputError(f"{folder}: holds no label files; give {' '.join(_LABELS[1:])} files")
    return _by_name(found, _LABELS)


def _may_hold_labels(path: Path) -> bool:
    """In a name with no extension, such as "01.2", the end only looks like one."""
    suffix = path.suffix.lower()
    is_backup = path.stem.lower().endswith(".eaf")  # ELAN's end in .eaf.001.
    return suffix in _LABELS or not (suffix[1:].isalpha() or suffix in VIDEOS + ARRAYS or is_backup)


def _inner(given: Path, folders: Sequence[str]) -> Path:
    return next((given / name for name in folders if (given / name).is_dir()), given)


def _files_in(given: Path, skipped: Collection[str], with_output: bool) -> list[Path]:
    if not given.exists():
        raise InputError(f"{given}: no such file or folder; check the path")
    if not given.is_dir():
        return [given]
    output: set[Path] = set()
    found = []
    for folder, files in _walk(given, {name.lower() for name in skipped}, set()):
        if not with_output:
            output.update(folder / name for name in written_files(folder))
        found += files
    return [path for path in found if path not in output or is_extracted(path)]


def _walk(
    folder: Path, skipped: Collection[str], seen: set[Path]
) -> Iterator[tuple[Path, list[Path]]]:
    """Folders with their files. Links are followed once, and an unreadable folder is an error."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    entries = [path for path in sorted(folder.iterdir()) if not _is_clutter(path)]
    yield folder, [path for path in entries if not path.is_dir()]
    for path in entries:
        if path.is_dir() and path.name.lower() not in skipped:
            yield from _walk(path, skipped, seen)


def _is_clutter(path: Path) -> bool:
    return path.name.startswith((".", "~$")) or path.name in CLUTTER or path.stem.lower() in _NOTES


def _by_name(found: Collection[Path], suffixes: Collection[str]) -> dict[str, Path]:
    """A name is the path below the folder that all the files share, without its suffix."""
    paths = {os.path.abspath(path): path for path in found}  # noqa: PTH100 (links keep their names)
    root = os.path.commonpath([Path(whole).parent for whole in paths])
    named: dict[str, Path] = {}
    for whole, path in sorted(paths.items()):
        below = Path(whole).relative_to(root)
        for _ in range(1 + (below.suffix.lower() == ".gz")):
            below = below.with_suffix("") if below.suffix.lower() in suffixes else below
        name = os.fsencode(below.as_posix()).decode(errors="backslashreplace")
        if named.setdefault(name, path) != path:
            raise InputError(
                f"{path}: has the same name as {named[name]}; rename one, or give only one kind "
                f"of file, as in {path.parent / '*'}{path.suffix}"
            )
    return named

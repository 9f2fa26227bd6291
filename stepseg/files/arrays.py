"""Feature files: npy, npz, mat and HDF5, stored either way round."""

from collections import Counter
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

import numpy as np

from stepseg.errors import InputError

FRAMES_FIRST, DIMS_FIRST = "frames-by-dims", "dims-by-frames"
_USUAL_KEYS = ("features", "feature", "feats", "feat", "data", "x")
_ENCODER_WIDTHS = (512, 768, 1024, 2048, 4096)


def read_arrays(path: Path, key: str | None = None) -> dict[str, np.ndarray]:
    """The recordings in one file, by their keys. ``key`` may hold ``*``."""
    with path.open("rb"):  # A file that cannot be opened is not reported as a damaged one.
        pass
    try:
        stored = dict(_load(path))
    except MemoryError:
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise InputError(
            f"{path}: is not a whole {path.suffix[1:]} file of plain numbers; save it again"
        ) from error
    if "" in stored:
        return {"": _without_spare_axes(stored[""])}
    arrays = {k: _without_spare_axes(x) for k, x in stored.items() if x.dtype.kind in "biuf"}
    if not arrays:
        raise InputError(f"{path}: holds no array of numbers; save a table as CSV or Parquet")
    chosen = _choose(arrays, key)
    if not chosen:
        raise InputError(
            f"{path}: holds {', '.join(list(arrays)[:8])}; name the features with --key NAME, "
            "or pass --key '*' if each is a recording"
        )
    if len(chosen) > 1 and len({PurePosixPath(name).name for name in chosen}) == 1:
        return {str(PurePosixPath(name).parent): arrays[name] for name in chosen}
    return {name: arrays[name] for name in chosen}


def _load(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        with path.open("rb") as file:
            yield "", np.lib.format.read_array(file)
        return
    if suffix == ".npz":
        with np.load(path) as stored:
            for name in stored:
                try:
                    yield name, stored[name]
                except ValueError:  # Pickled objects, such as a dict of settings, are never loaded.
                    continue
        return

    import h5py

    if suffix == ".mat" and not h5py.is_hdf5(path):
        from scipy.io import loadmat

        yield from _flatten(loadmat(path), "")
        return
    with h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)
        for name in names:
            is_pandas = "pandas_type" in file[name.split("/")[0]].attrs
            if isinstance(file[name], h5py.Dataset) and not is_pandas:
                values = np.asarray(file[name])
                yield name, values.T if suffix == ".mat" else values  # MATLAB is column-major.


def _flatten(value: object, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays inside MATLAB's structs and cells."""
    parts: Mapping = {}
    if isinstance(value, dict):
        parts = {key: part for key, part in value.items() if not key.startswith("__")}
    elif not isinstance(value, np.ndarray | np.void):
        return
    elif value.dtype.names and value.size == 1:
        parts = dict(zip(value.dtype.names, value.item(), strict=True))
    elif value.dtype.hasobject:
        parts = dict(enumerate(value.flat, start=1))
    else:
        yield name, np.asarray(value)
    for key, part in parts.items():
        yield from _flatten(part, f"{name}/{key}".lstrip("/"))


def _without_spare_axes(values: np.ndarray) -> np.ndarray:
    return values.squeeze() if values.ndim > 2 else values


def _choose(arrays: Mapping[str, np.ndarray], key: str | None) -> list[str]:
    last = {name: PurePosixPath(name).name for name in arrays}
    if key is not None:
        return [name for name in arrays if fnmatchcase(name, key) or last[name] == key]
    matrices = [name for name, x in arrays.items() if x.ndim == 2 and min(x.shape) > 1]
    candidates = matrices or [name for name, x in arrays.items() if x.size > 1]
    if len(candidates) == 1:
        return candidates
    for usual in _USUAL_KEYS:
        if named := [name for name in matrices if last[name].lower() == usual]:
            return named
    # Arrays of one length may be several sensors; those that differ only in length are recordings.
    shapes = {arrays[name].shape for name in matrices}
    is_many = len(shapes) > 1 and len({min(shape) for shape in shapes}) == 1
    return matrices if is_many else []


def find_layout(shapes: Mapping[str, tuple[int, ...]], n_dims: int | None = None) -> str:
    """Which axis is time: the features' axis is the one that the recordings share.

    >>> find_layout({"a": (64, 900), "b": (64, 750)})
    'dims-by-frames'
    """
    shapes = {source: shape for source, shape in shapes.items() if len(shape) == 2 and all(shape)}
    if not shapes:
        return FRAMES_FIRST
    rows, columns = (Counter(sizes) for sizes in zip(*shapes.values(), strict=True))
    if n_dims is not None:
        return DIMS_FIRST if rows[n_dims] > columns[n_dims] else FRAMES_FIRST
    (n_rows, same_rows), (n_columns, same_columns) = (x.most_common(1)[0] for x in (rows, columns))
    remedy = f"pass --layout {FRAMES_FIRST} or --layout {DIMS_FIRST}"
    if same_columns > same_rows or (len(rows) > 1 < len(columns) and same_columns == same_rows):
        return FRAMES_FIRST
    if same_columns == same_rows:
        if n_rows > n_columns and not (n_rows in _ENCODER_WIDTHS and n_columns > 128):
            return FRAMES_FIRST
        if n_rows == 1:  # MATLAB's form of a single signal.
            return DIMS_FIRST
        raise InputError(
            f"{next(iter(shapes))}: is {n_rows} × {n_columns}, and the shapes do not tell which "
            f"axis is time; {remedy}"
        )
    if max(columns) > 2 * n_rows or len(columns) > max(2, len(shapes) / 2):
        return DIMS_FIRST
    if max(columns) > n_rows and max(columns) - min(columns) > 2:
        return DIMS_FIRST
    source, odd = next(item for item in shapes.items() if item[1][1] != n_columns)
    raise InputError(
        f"{source}: has {odd[1]} columns where other recordings have {n_columns}; give every "
        f"recording the same columns or, if columns are frames, pass --layout {DIMS_FIRST}"
    )

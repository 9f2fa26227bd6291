"""Find the logs under a folder, and whose they are."""

import re
from collections import defaultdict
from pathlib import Path

# Files that PMData, Fitbit and Runkeeper write. Several in one folder are one person's.
_EXPORTED = {
    "weight": re.compile(r"reporting\.csv|weight[-_]\d{4}-\d\d-\d\d\.(json|csv)", re.IGNORECASE),
    "pace": re.compile(r"exercise(-\d+)?\.json|cardioActivities\.csv", re.IGNORECASE),
}
# The inner folders of an export, which belong to the person whose folder holds them.
_LAYOUT = re.compile(
    r"googledocs|pmsys|fitbit|takeout.*|google health|global export data|personal & account"
    r"|physical activity.*|weight",
    re.IGNORECASE,
)
_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".json")


def is_exported(path: Path, quantity: str) -> bool:
    in_layout = _LAYOUT.fullmatch(path.parent.name) is not None
    is_takeout_table = quantity == "weight" and in_layout and path.name.lower() == "weight.csv"
    return is_takeout_table or _EXPORTED[quantity].fullmatch(path.name) is not None


def find_people(path: Path, quantity: str) -> dict[Path, list[Path]]:
    """Candidate files by owner: the folder of an export, or a plain table itself."""
    root = path.absolute()
    files = [root] if not root.is_dir() else sorted(filter(_is_table, root.rglob("*")))
    files = [
        file
        for file in files
        if not any(
            part.startswith((".", "~$", "__MACOSX")) for part in file.relative_to(root).parts
        )
    ]
    has_export = any(is_exported(file, quantity) for file in files)
    people = defaultdict(list)
    for file in files:
        if is_exported(file, quantity):
            owner = file.parent
            while _LAYOUT.fullmatch(owner.name):
                owner = owner.parent
            people[owner].append(file)
        elif file.parent == root or not has_export:  # An export has thousands of other tables.
            people[file].append(file)
    return people


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and path.is_file()

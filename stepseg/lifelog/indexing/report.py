"""What a run of indexing did."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class IndexReport:
    embedded: int = 0  # New or changed pictures.
    reused: int = 0  # Moved or copied, or with a changed sidecar: nothing to embed.
    unchanged: int = 0
    removed: int = 0
    unreadable: list[str] = field(default_factory=list)  # A line for each, with the cause.
    skipped: Counter[str] = field(default_factory=Counter)
    tables: list[str] = field(default_factory=list)
    images: int = 0  # This and the next two count the whole index.
    undated: int = 0
    moments: int = 0

    def __str__(self) -> str:
        skipped = ", ".join(f"{count:,} {kind}" for kind, count in sorted(self.skipped.items()))
        lines = [
            *(f"Read {table}" for table in self.tables),
            f"Photos: {self.embedded:,} embedded, {self.reused:,} moved or updated, "
            f"{self.unchanged:,} unchanged, {self.removed:,} removed.",
            f"Files skipped: {skipped}." if skipped else "",
            *(f"Not read: {problem}" for problem in self.unreadable),
            f"The index holds {self.images:,} images ({self.undated:,} undated) "
            f"in {self.moments:,} moments.",
        ]
        return "\n".join(filter(None, lines))

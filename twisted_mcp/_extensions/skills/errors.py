"""What is wrong with a skill."""

from pathlib import Path


class BrokenSkill(ValueError):
    """A skill cannot be served. The text begins with the file and the line."""

    def __init__(self, path: Path, reason: str, line: int | None = None) -> None:
        super().__init__(f"{path}:{line}: {reason}" if line else f"{path}: {reason}")

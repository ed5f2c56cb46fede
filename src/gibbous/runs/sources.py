"""Which code this is, since a version number does not change with every edit."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def digest(pattern: str = "**/*.py") -> str:
    """A SHA-256 of the package's files that match, whatever their line endings."""
    files = sorted(Path(__file__).parents[1].glob(pattern), key=Path.as_posix)
    return hashlib.sha256(b"\n".join(b"\n".join(file.read_bytes().splitlines()) for file in files)).hexdigest()

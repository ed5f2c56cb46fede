"""Open what was saved: a result, or the checkpoint of a run."""

from importlib import import_module
from typing import Any

from gibbous.errors import InputError
from gibbous.runs import archive
from gibbous.runs.archive import File

_PARTS = ("ising", "queueing", "events")


def load(path: File, *, max_bytes: int = archive.MAX_BYTES) -> Any:
    """The result that `save` or `--out` wrote. A file that is damaged, foreign or past `max_bytes` raises `InputError`.

    It answers and refuses as it did before it was saved.
    """
    stored = archive.read(path, max_bytes)
    if stored.kind == "checkpoint":
        raise InputError(f"{path} is a checkpoint; `gibbous resume` or gibbous.resume gives its result")
    _allow_classes_of(stored.kind, path)
    return stored.value("result")


def _allow_classes_of(name: str, path: File) -> None:
    if (part := name.partition(".")[0]) not in _PARTS:
        raise InputError(f"{path} holds a {name!r:.60}, which this release does not know")
    import_module(f"gibbous.{part}")


def resume(path: File) -> Any:
    raise NotImplementedError

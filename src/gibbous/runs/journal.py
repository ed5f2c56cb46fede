"""Where a run is in its own code, kept as data so that a checkpoint can hold it.

A resumed run starts again from the top, with its objects as they were at the checkpoint. It skips each step that was
finished, and so arrives inside the one that was not. For that to hold, whatever comes before a step in the same
function must be a step too, or change nothing and not depend on what later steps change.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


class Journal:
    """`frames` lists, for the run and each step that it is inside, the results of the steps finished there."""

    def __init__(self, frames: list[list[Any]] | None = None) -> None:
        self.frames, self._places = frames or [[]], [0]

    def once(self, step: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
        """Take a step, or return what it gave before the checkpoint. That is saved as it is at the checkpoint."""
        results, place = self.frames[len(self._places) - 1], self._places[-1]
        if place == len(results):
            results.append(self._inside(lambda: step(*arguments, **options)))
        self._places[-1] += 1
        return results[place]  # type: ignore[no-any-return]

    def repeat(self, step: Callable[[], bool]) -> None:
        """Take a step again and again while it returns True. Only the turn that is under way is remembered."""

        def loop() -> None:
            while self._inside(step):
                pass

        self.once(loop)

    def _inside(self, step: Callable[[], Result]) -> Result:
        depth = len(self._places)
        if depth == len(self.frames):
            self.frames.append([])
        self._places.append(0)
        try:
            return step()
        finally:
            del self._places[depth:], self.frames[depth:]

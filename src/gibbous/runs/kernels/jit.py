"""The Numba options that all kernels share."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import event
from numba.extending import overload, register_jitable

from gibbous.runs import clock, sources

Function = TypeVar("Function", bound=Callable[..., Any])

_INLINED = {"forceinline": True, "error_model": "numpy", "_nrt": False}


class _StopClock(event.Listener):  # type: ignore[misc]
    def on_start(self, _: Any) -> None:
        clock.pause()

    def on_end(self, _: Any) -> None:
        clock.resume()


class _Announce(event.Listener):  # type: ignore[misc]
    def on_start(self, _: Any) -> None:
        clock.announce_compiling()

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compiler_lock", _StopClock())
event.register("numba:compile", _Announce())


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and run without the GIL."""
    return cast(Function, cached(njit(nogil=True, error_model="numpy")(function)))


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to its arrays at every call."""
    return cast(Function, cached(njit(nogil=True, error_model="numpy", _nrt=False)(function)))


def cached(dispatcher: Any) -> Any:
    """Numba looks only at a kernel's own file, so after an update in place it would run old code from the others."""
    with suppress(RuntimeError):  # No folder can be written, so each process compiles for itself.
        dispatcher.enable_caching()
        index = dispatcher._cache._cache_file
        index._source_stamp = index._source_stamp, sources.digest("**/kernels/**/*.py")
    return dispatcher


def inlined(function: Function) -> Function:
    """Let kernels on any device call a plain function, with its body compiled into theirs.

    It may not allocate, since reference counting is off to keep the loops free of it.
    """
    return cast(Function, register_jitable(**_INLINED)(function))


def implements(generic: Callable[..., Any], *kinds: type) -> Callable[[Function], Function]:
    """Make a function the body of `generic` in kernels, where its first argument is one of these named tuples."""

    def register(function: Function) -> Function:
        @overload(generic, jit_options=_INLINED, strict=False)  # type: ignore[untyped-decorator]
        def choose(first: Any, *_: Any) -> Function | None:
            return function if first.instance_class in kinds else None

        return function

    return register

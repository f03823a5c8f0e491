"""The package's one Numba decorator, with an on-disk cache that follows imports."""

import gc
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
import numpy as np
from numba.core import event

from sqmon.errors import SqmonError

if numba.config.DISABLE_JIT:
    raise SqmonError(
        "NUMBA_DISABLE_JIT is set, but sqmon's kernels run only when compiled. Unset it."
    )

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (sqmon[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
# Reordering lets sums vectorise. NaN and infinity keep their meaning.
REORDER = {"reassoc", "contract", "nsz", "arcp"}
# Numba compiles a kernel anew for each integer literal that it is passed, unless that is wrapped.
plain_int = cast(Callable[[int], int], np.int64)


@contextmanager
def private_interface(*packages: str) -> Iterator[None]:
    """For code that leans on what these packages do not promise to keep."""
    try:
        yield
    except (ImportError, AttributeError, OSError) as error:
        from importlib.metadata import version

        installed = ", ".join(f"{package} {version(package)}" for package in packages)
        raise SqmonError(
            f"sqmon cannot work with {installed}: {error}. "
            "Install sqmon again with pip, which picks versions that it is known to work with."
        ) from error


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a function of arrays and numbers: cached, free of the GIL, with IEEE division.

    Options go to `numba.njit`, as in `@kernel(fastmath=REORDER)`.
    """
    if function is None:
        return partial(kernel, **options)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    if options.get("no_cpython_wrapper"):  # its code is cached as part of each caller
        return numba.njit(**options)(function)
    users_directory = numba.config.CACHE_DIR
    # Numba picks a function's cache directory now, and has no per-function option for it.
    numba.config.CACHE_DIR = _cache_directory(Path(function.__code__.co_filename), users_directory)
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # nowhere is writable: compile in each process
        return numba.njit(**options)(function)
    finally:
        numba.config.CACHE_DIR = users_directory


@cache
def _cache_directory(source: Path, users_directory: str) -> str:
    """Name the directory after all that the code depends on.

    Numba alone would keep a cached caller after a callee in another file has changed, and would
    reuse unchecked code when bounds checking is on.
    """
    files, waiting = set(), [source]
    while waiting:
        if (file := waiting.pop()) not in files:
            files.add(file)
            waiting += _read(file)[1]
    digest = hashlib.sha256(repr(numba.config.BOUNDSCHECK).encode())
    for file in sorted(files):
        digest.update(_read(file)[0].encode())
    usual = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if os.access(_ROOT / "sqmon", os.W_OK):  # as Numba would: the cache goes with the install
        usual = str(_ROOT / "sqmon" / "__pycache__")
    directory = Path(users_directory or usual, "sqmon", digest.hexdigest()[:16])
    with suppress(OSError):  # a power cut can leave empty files, on which Numba would always fail
        for file in directory.glob("*/*.nb[ci]"):
            if not file.stat().st_size:
                file.unlink()
    return str(directory)


@cache
def _read(source: Path) -> tuple[str, list[Path]]:
    """Return a module's text, and the modules of this package that it imports."""
    text = source.read_text(encoding="utf-8")
    imported = []
    for module, names in cast(list[tuple[str, str]], _IMPORT.findall(text)):
        path = _ROOT.joinpath(*module.split("."))
        if path.is_dir():
            imported += [path / f"{name}.py" for name in re.findall(r"\w+", names)]
        else:
            imported.append(path.with_suffix(".py"))
    return text, [path for path in imported if path.exists()]


class _CollectRarely(event.Listener):  # type: ignore[misc]
    """Spares a tenth of compile time, which went on searching Numba's growing heap for garbage."""

    _OBJECTS = 50_000

    def __init__(self) -> None:
        self._usual: list[tuple[int, int, int]] = []  # compilations nest, under Numba's one lock

    def on_start(self, _: event.Event) -> None:
        self._usual.append(gc.get_threshold())
        gc.set_threshold(self._OBJECTS)

    def on_end(self, _: event.Event) -> None:
        if self._usual:  # empty if this module was imported during a compilation
            gc.set_threshold(*self._usual.pop())


event.register("numba:compile", _CollectRarely())

# Kernels that only kernels call need no wrapper, and reference counts only if they allocate.
allocating_kernel = kernel(no_cpython_wrapper=True)
inner_kernel = kernel(no_cpython_wrapper=True, _nrt=False)
inlined_kernel = kernel(no_cpython_wrapper=True, _nrt=False, forceinline=True)
summing_kernel = kernel(no_cpython_wrapper=True, _nrt=False, fastmath=REORDER)
# For a large step with one caller, which would otherwise be optimised once more inside that caller.
step_kernel = kernel(inline="always")
# For a few microseconds of work, which would cost less than handing the GIL over.
brief_kernel = kernel(nogil=False)
brief_summing_kernel = kernel(nogil=False, fastmath=REORDER)
# The same for one that allocates nothing. Its arrays need no reference counts, and so pass quicker.
in_place_kernel = kernel(nogil=False, _nrt=False)

"""madcap compiles LLVM IR to NVIDIA PTX and AMD code objects, and runs kernels without a GPU."""

from ._compile import Compiler, Kernel, MultiplyAdd, Output, assemble, compile
from ._native import VERSION, Error, Resources, disassemble
from ._run import run

__version__ = VERSION
__all__ = [
    "Compiler",
    "Error",
    "Kernel",
    "MultiplyAdd",
    "Output",
    "Resources",
    "assemble",
    "compile",
    "disassemble",
    "run",
    "use_in_tinygrad",
    "use_in_triton",
]


def use_in_tinygrad() -> None:
    """Makes tinygrad's `DEV=AMD:LLVM` compile through madcap. Call it before the device is first used."""
    from . import _tinygrad

    _tinygrad.install()


def use_in_triton(*, fallback: bool = True) -> None:
    """Makes Triton generate PTX and AMD code through madcap.

    A kernel that madcap refuses goes to Triton's own stage with a warning, or without `fallback` raises `Error`.
    """
    from . import _triton

    _triton.install(fallback)

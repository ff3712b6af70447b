"""Compiling and assembling."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Literal, TypedDict

from . import _native

if TYPE_CHECKING:
    from typing_extensions import Unpack

Text = str | bytes | bytearray | memoryview
Emit = Literal["asm", "obj", "hsaco"]
Library = str | os.PathLike[str] | bytes


class Options(TypedDict, total=False):
    """The fields of `Compiler` besides `gpu`."""

    features: str
    link: Sequence[Library]
    emit: Emit | None
    opt_level: int
    optimize_ir: bool
    fp_contract: str | None
    flush_denormals: bool
    jobs: int
    report: bool


@dataclass(frozen=True)
class Kernel:
    name: str
    resources: _native.Resources | None
    """None for PTX, whose registers ptxas allocates."""


@dataclass(frozen=True)
class MultiplyAdd:
    """An addition of a product, and what became of it."""

    function: str
    file: str
    line: int
    column: int
    type: str
    copies: int
    instruction: str | None
    """The one instruction that does both, if there is one."""
    reasons: list[str]
    """Why there is none."""


@dataclass(frozen=True)
class Output:
    code: bytes = field(repr=False)
    kernels: list[Kernel]
    multiply_adds: list[MultiplyAdd]
    """Empty without `report`."""
    warnings: list[str]
    """With `fp_contract="portable"`, the operations that may give other bits on other GPUs."""


@dataclass(frozen=True)
class Compiler:
    """Compiles for one target, with its device libraries read once. Threads may share it, and it releases the GIL."""

    gpu: str
    """Such as "sm_80" or "gfx1100"."""
    _: KW_ONLY
    features: str = ""
    """Such as "+ptx87,+no-fma"."""
    link: Sequence[Library] = field(default=(), repr=False)
    """Device libraries, each a path or its contents as bytes."""
    emit: Emit | None = None
    """By default what the driver loads: PTX, or a linked code object."""
    opt_level: int = 3
    optimize_ir: bool = True
    """False for IR that is already optimised, to do only llc's job."""
    fp_contract: str | None = None
    """As for `madcap compile --fp-contract`."""
    flush_denormals: bool = False
    jobs: int = 1
    """How many threads may share the functions of a module."""
    report: bool = False
    """Whether to say what became of each multiply-add."""
    _handle: _native.Compiler = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if isinstance(self.link, str | bytes):
            raise TypeError("link takes a list of libraries")
        object.__setattr__(self, "_handle", _native.Compiler(self, [_library(given) for given in self.link]))

    def compile(self, ir: Text, *, name: str = "<input>") -> Output:
        """Compiles LLVM IR, as text or bitcode. `name` is for messages."""
        code, kernels, multiply_adds, warnings = self._handle.compile(name, as_bytes(ir))
        found = [MultiplyAdd(*fields) for fields in multiply_adds]
        return Output(code, [Kernel(*kernel) for kernel in kernels], found, warnings)

    def assemble(self, source: Text, *, name: str = "<input>") -> bytes:
        """Assembles AMD source."""
        return self._handle.assemble(name, as_bytes(source))


def compile(ir: Text, gpu: str, *, name: str = "<input>", **options: Unpack[Options]) -> Output:
    """Compiles LLVM IR, as text or bitcode. The options are those of `Compiler`."""
    return Compiler(gpu, **options).compile(ir, name=name)


def assemble(source: Text, gpu: str, *, name: str = "<input>", **options: Unpack[Options]) -> bytes:
    """Assembles AMD source. The options are those of `Compiler`."""
    return Compiler(gpu, **options).assemble(source, name=name)


def as_bytes(text: Text) -> bytes:
    if isinstance(text, bytes):
        return text
    return text.encode() if isinstance(text, str) else memoryview(text).tobytes()


def _library(given: Library) -> _native.Library:
    if isinstance(given, bytes):
        return _native.Library("<library>", given)
    try:
        with open(os.fspath(given), "rb") as file:
            return _native.Library(os.fspath(given), file.read())
    except OSError as error:
        raise _native.Error(f"error: cannot read '{os.fspath(given)}': {error.strerror}") from error

"""Running kernels on the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._compile import Output, Text, as_bytes

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class _Launch(NamedTuple):
    gpu: str | None
    kernel: str | None
    grid: Sequence[int]
    block: Sequence[int]
    shared: int
    step_limit: int | None


def run(
    module: Output | Text,
    *arguments: NDArray[Any] | np.generic | bytes,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    gpu: str | None = None,
    kernel: str | None = None,
    shared: int = 0,
    step_limit: int | None = None,
) -> str:
    """Runs a kernel on the CPU, with checks that hardware lacks, and gives what it printed.

    `module` is PTX, an AMD code object or LLVM IR, which is compiled for `gpu` or else interpreted. An argument is an
    array, which is changed in place, a NumPy scalar such as `np.int32(7)`, or the bytes of an aggregate.
    """
    import numpy as np

    arrays: list[NDArray[Any]] = []
    buffers: list[tuple[str, bytes]] = []
    given: list[int | str] = []
    for number, argument in enumerate(arguments, 1):
        if not isinstance(argument, np.ndarray):
            given.append(_spelled(number, argument))
            continue
        if argument.dtype.hasobject or not argument.dtype.isnative:
            raise TypeError(f"argument {number} must hold plain data in the machine's byte order")
        shared_with = [index for index, other in enumerate(arrays) if np.shares_memory(other, argument)]
        if any(arrays[index].__array_interface__ != argument.__array_interface__ for index in shared_with):
            raise ValueError(f"argument {number} overlaps another array without being the same")
        given.append(shared_with[0] if shared_with else len(arrays))
        if not shared_with:
            arrays.append(argument)
            buffers.append((f"argument {number}", argument.tobytes()))

    launch = _Launch(gpu, kernel, _extents(grid), _extents(block), shared, step_limit)
    code = module.code if isinstance(module, Output) else as_bytes(module)
    results, printed = _native.run(code, launch, given, buffers)
    changed = [row for row in zip(arrays, buffers, results, strict=True) if row[1][1] != row[2]]
    for array, (name, _), _ in changed:
        if not array.flags.writeable:
            raise _native.Error(f"error: the kernel wrote to {name}, which is read-only")
    for array, _, result in changed:
        array[...] = np.frombuffer(result, array.dtype).reshape(array.shape)
    return printed.decode(errors="replace")


def _spelled(number: int, value: object) -> str:
    """A value as `madcap run` takes it."""
    import numpy as np

    if isinstance(value, np.bool_):
        return f"u8:{int(value)}"
    if isinstance(value, np.integer | np.floating):
        return f"{value.dtype.kind}{8 * value.itemsize}:{value.item()!r}"
    if isinstance(value, bytes | np.generic):
        return "bytes:" + (value if isinstance(value, bytes) else value.tobytes()).hex()
    raise TypeError(f"argument {number} must be an array, bytes or a scalar with a width, such as np.int32(7)")


def _extents(shape: int | Sequence[int]) -> list[int]:
    extents = list(shape) if isinstance(shape, Sequence) else [shape]
    if not 1 <= len(extents) <= 3:
        raise ValueError("a grid or block has one to three extents")
    return extents + [1] * (3 - len(extents))

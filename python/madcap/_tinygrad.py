"""madcap in the place of tinygrad's `AMDLLVMCompiler`."""

import copyreg
import importlib.util
import sys
from functools import cache
from types import ModuleType
from typing import Any

from tinygrad import device
from tinygrad.helpers import getenv
from tinygrad.renderer.llvmir import AMDLLVMRenderer

from . import Compiler, Error, __version__, disassemble

_LLVM_MODULE = "tinygrad.runtime.support.compiler_llvm"


class AMDCompiler(device.Compiler):  # type: ignore[misc]
    def __init__(self, arch: str) -> None:
        self.arch = arch
        level = 3 if getenv("LLVMOPT", 1) else 0
        # tinygrad applies the relocations itself, and launches in CU mode.
        self._compiler = Compiler(arch, features="+cumode", emit="obj", opt_level=level)
        super().__init__(f"compile_madcap_{__version__}_{arch}_O{level}")

    def __reduce__(self) -> tuple[Any, ...]:
        return AMDCompiler, (self.arch,)

    def compile(self, src: str) -> bytes:
        try:
            return self._compiler.compile(src).code
        except Error as error:
            raise device.CompileError(error) from error

    def disassemble(self, lib: bytes) -> None:
        print(disassemble(lib))


def install() -> None:
    if _LLVM_MODULE not in sys.modules:
        sys.modules[_LLVM_MODULE] = _stand_in()
    vars(sys.modules[_LLVM_MODULE])["AMDLLVMCompiler"] = AMDCompiler
    copyreg.pickle(AMDLLVMRenderer, lambda renderer: (_renderer, (renderer.target,)))


def _renderer(target: Any) -> Any:
    """tinygrad's worker processes start afresh, and make their own renderer when they are sent one."""
    install()
    return AMDLLVMRenderer(target)


def _stand_in() -> ModuleType:
    """Importing tinygrad's own module loads LLVM, so that waits until something else in it is wanted."""
    spec = importlib.util.find_spec(_LLVM_MODULE)
    if spec is None or (loader := spec.loader) is None:
        raise ImportError(f"this version of tinygrad has no {_LLVM_MODULE}")

    @cache
    def original() -> ModuleType:
        module = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        return module

    def attribute(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(original(), name)

    stand_in = importlib.util.module_from_spec(spec)
    vars(stand_in)["__getattr__"] = attribute
    return stand_in

"""Needs tinygrad. Its own test_ops checks the answers: see docs/clients.md."""

import multiprocessing
import operator
import pickle
import subprocess
import sys

import pytest
from tinygrad.device import CompileError
from tinygrad.helpers import Target
from tinygrad.renderer.llvmir import AMDLLVMRenderer
from tinygrad.runtime.support.elf import elf_loader

import madcap

KERNEL = "define amdgpu_kernel void @k(ptr %out) { store i32 7, ptr %out ret void }"
R_AMDGPU_REL64 = 5


@pytest.mark.parametrize("gpu", ["gfx950", "gfx1100", "gfx1201"])
def test_the_loader_takes_the_object(gpu):
    madcap.use_in_tinygrad()
    compiler = pickle.loads(pickle.dumps(AMDLLVMRenderer(Target(arch=gpu)).compiler))
    _, sections, relocations = elf_loader(compiler.compile(KERNEL))
    (descriptor,) = (section for section in sections if section.name == ".rodata")
    assert len(descriptor.content) == 64
    assert [(at - descriptor.header.sh_addr, kind) for at, _, kind, _ in relocations] == [(16, R_AMDGPU_REL64)]
    with pytest.raises(CompileError, match="expected a type"):
        compiler.compile("define oops")


def test_llvm_is_loaded_only_for_other_devices():
    script = f"""
import sys, madcap
madcap.use_in_tinygrad()
from tinygrad.helpers import Target
from tinygrad.renderer.llvmir import AMDLLVMRenderer
AMDLLVMRenderer(Target(arch="gfx1100")).compiler.compile({KERNEL!r})
assert "tinygrad.runtime.autogen.llvm" not in sys.modules
from tinygrad.runtime.support.compiler_llvm import CPULLVMCompiler
assert "tinygrad.runtime.autogen.llvm" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_worker_processes_use_madcap_too():
    madcap.use_in_tinygrad()
    renderer = AMDLLVMRenderer(Target(arch="gfx1100"))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(operator.attrgetter("compiler.cachekey"), (renderer,)).startswith("compile_madcap")

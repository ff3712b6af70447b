#!/usr/bin/env python3
"""Times whole compilations in tinygrad and Triton, with and without madcap. Needs both, and no GPU.

Each figure is the least CPU time of several alternating runs with caches off, child processes such as ptxas included.
"""

import os
import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import madcap

os.environ |= {"DEV": "NULL", "CCACHE": "0", "TRITON_ALWAYS_COMPILE": "1", "TRITON_DEFAULT_FP_FUSION": "1"}
sys.path.append(str(Path(__file__).parents[1] / "python/client_tests"))


def report(name, work):
    """`work` is told whether to use madcap."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    def milliseconds(uses_madcap):
        start = now()
        work(uses_madcap)
        return 1e3 * (now() - start)

    theirs, ours = map(min, zip(*[(milliseconds(False), milliseconds(True)) for _ in range(8)]))
    print(f"| {name} | {theirs:.0f} ms | {ours:.0f} ms |")


def time_tinygrad():
    from tinygrad import Tensor
    from tinygrad.codegen import to_program, to_program_cache
    from tinygrad.helpers import Target
    from tinygrad.renderer.llvmir import AMDLLVMRenderer
    from tinygrad.uop.ops import Ops

    empty = Tensor.empty
    head = empty(8, 256, 64)
    results = [
        empty(256, 1024).softmax(),
        empty(512, 512) @ empty(512, 512),
        head.scaled_dot_product_attention(empty(*head.shape), empty(*head.shape)),
    ]
    kernels = [call.src[0] for result in results for call in result.schedule_linear().src if call.src[0].op is Ops.SINK]
    theirs = AMDLLVMRenderer(Target(arch="gfx1100"))
    madcap.use_in_tinygrad()
    ours = AMDLLVMRenderer(theirs.target)

    def work(uses_madcap):
        to_program_cache.clear()
        for kernel in kernels:
            to_program(kernel, ours if uses_madcap else theirs)

    report(f"tinygrad, gfx1100, {len(kernels)} kernels", work)


def time_triton():
    from triton import knobs
    from triton_kernels import SHAPES, TARGETS, build

    def work(gpu, uses_madcap):
        with knobs.runtime.scope():
            if uses_madcap:
                madcap.use_in_triton(fallback=False)
            for shape in SHAPES.values():
                build(*shape, gpu)

    for gpu in TARGETS:
        report(f"Triton, {gpu}, {len(SHAPES)} kernels", partial(work, gpu))


with tempfile.TemporaryDirectory() as cache:
    os.environ["TRITON_CACHE_DIR"] = cache
    time_tinygrad()
    time_triton()

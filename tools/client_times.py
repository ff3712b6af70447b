#!/usr/bin/env python3
"""Times whole compilations in tinygrad and Triton, with and without madcap. Needs both, and no GPU.

Each figure is the least CPU time of several runs with caches off, child processes such as ptxas included.
"""

import os
import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

os.environ |= {"DEV": "NULL", "CCACHE": "0", "TRITON_ALWAYS_COMPILE": "1", "TRITON_DEFAULT_FP_FUSION": "1"}
sys.path.append(str(Path(__file__).parents[1] / "python/client_tests"))


def milliseconds(work):
    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    def once():
        start = now()
        work()
        return now() - start

    return 1e3 * min(once() for _ in range(5))


def tinygrad_work():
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
    renderer = AMDLLVMRenderer(Target(arch="gfx1100"))

    def work():
        to_program_cache.clear()
        for kernel in kernels:
            to_program(kernel, renderer)

    return {f"tinygrad, gfx1100, {len(kernels)} kernels": work}


def triton_work():
    from triton_kernels import SHAPES, TARGETS, build

    def work(gpu):
        for shape in SHAPES.values():
            build(*shape, gpu)

    return {f"Triton, {gpu}, {len(SHAPES)} kernels": partial(work, gpu) for gpu in TARGETS}


def main(client):
    import madcap

    prepare, switch_on = {
        "tinygrad": (tinygrad_work, madcap.use_in_tinygrad),
        "triton": (triton_work, madcap.use_in_triton),
    }[client]
    without = {name: milliseconds(work) for name, work in prepare().items()}
    switch_on()
    for name, work in prepare().items():
        print(f"| {name} | {without[name]:.0f} ms | {milliseconds(work):.0f} ms |")


if __name__ == "__main__":
    if sys.argv[1:] not in (["tinygrad"], ["triton"]):
        sys.exit("usage: client_times.py tinygrad|triton")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        main(sys.argv[1])

#!/usr/bin/env python3
"""Times a small compilation through Python and through C, then repeats it from 8 threads and watches the memory.

Usage, on Linux with the package installed: tools/call_times.py target/release/libmadcap.so
"""

import ctypes
import resource
import statistics
import sys
import timeit
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_char_p, c_size_t, c_void_p
from pathlib import Path

import madcap

EXAMPLES = {"sm_80": "saxpy.ll", "gfx1100": "saxpy-amd.ll"}
THREADS, CALLS = 8, 100_000


def through_c(gpu, ir):
    library = ctypes.CDLL(sys.argv[1])

    def function(name, result, *params):
        return ctypes.CFUNCTYPE(result, *params)((f"madcap_{name}", library))

    class Options(ctypes.Structure):
        _fields_ = [("size", c_size_t), ("gpu", c_char_p)]

    options = Options(ctypes.sizeof(Options), gpu.encode())
    compiler = function("compiler_new", c_void_p, c_void_p, c_void_p)(ctypes.addressof(options), None)
    compile_ir = function("compile", c_void_p, c_void_p, c_char_p, c_char_p, c_size_t, c_void_p)
    code_of, size_of = function("output_code", c_void_p, c_void_p), function("output_size", c_size_t, c_void_p)
    free = function("output_free", None, c_void_p)

    def call():
        output = compile_ir(compiler, None, ir, len(ir), None)
        code = ctypes.string_at(code_of(output), size_of(output))
        free(output)
        return code

    return call


def through_python(gpu, ir):
    return lambda: madcap.compile(ir, gpu).code


def peak_after(calls, call, wanted):
    with ThreadPoolExecutor(THREADS) as pool:
        assert all(pool.map(lambda _: all(call() == wanted for _ in range(calls // THREADS)), range(THREADS)))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


for gpu, name in EXAMPLES.items():
    ir = (Path(__file__).parents[1] / "examples" / name).read_bytes()
    wanted = madcap.compile(ir, gpu).code
    for interface in through_c, through_python:
        call = interface(gpu, ir)
        time = statistics.median(timeit.repeat(call, number=1, repeat=1000))
        before, after = peak_after(CALLS // 10, call, wanted), peak_after(CALLS, call, wanted)
        print(f"{gpu} {interface.__name__}: {time * 1e6:.0f} µs; {CALLS} calls agree and add {after - before} KiB")

"""Measures the greatest error of each elementary function in ulps, against mpmath. Needs numpy and mpmath.

Usage: maths_errors.py MADCAP GPU [SAMPLES]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import mpmath as mp
import numpy as np

mp.mp.prec = 120
KERNEL = """define {kernel} void @k(ptr addrspace(1) %x, ptr addrspace(1) %y) {{
  %group = call i32 @llvm.{group}.x()
  %lane = call i32 @llvm.{lane}.x()
  %p = getelementptr [64 x {ty}], ptr addrspace(1) %x, i32 %group, i32 %lane
  %q = getelementptr [64 x {ty}], ptr addrspace(1) %y, i32 %group, i32 %lane
  %a = load {ty}, ptr addrspace(1) %p
  %b = load {ty}, ptr addrspace(1) %q
  %r = call {ty} @llvm.{name}({ty} %a{second})
  store {ty} %r, ptr addrspace(1) %p
  ret void
}}"""
NVIDIA = {"kernel": "ptx_kernel", "group": "nvvm.read.ptx.sreg.ctaid", "lane": "nvvm.read.ptx.sreg.tid"}
AMD = {"kernel": "amdgpu_kernel", "group": "amdgcn.workgroup.id", "lane": "amdgcn.workitem.id"}
FUNCTIONS = {name: getattr(mp, name) for name in "exp log log10 sin cos tan asin acos atan sinh cosh tanh".split()}
FUNCTIONS |= {"exp2": lambda x: 2**x, "exp10": lambda x: 10**x, "log2": lambda x: mp.log(x, 2)}
BINARY = {"pow": mp.power, "atan2": mp.atan2}


def operands(name, info, count):
    """Half are under two, and the rest are spread over the sizes that give a finite result."""
    random = np.random.default_rng(1)
    most = 0 if name in ("asin", "acos") else np.log2(info.maxexp) if "exp" in name or "h" in name else info.maxexp - 1
    sizes = np.where(random.random(count) < 0.5, min(most, 1), random.uniform(-most - 30, most, count))
    x = (random.uniform(-1, 1, count) * 2.0**sizes).astype(info.dtype)
    x = np.maximum(abs(x), info.smallest_subnormal) if "log" in name or name == "pow" else x
    spread = random.uniform(-1, 1, count)
    return x, (spread * info.maxexp / np.log2(x.astype(float)) if name == "pow" else spread * x).astype(info.dtype)


def worst(madcap, gpu, name, ty, count):
    info = np.finfo(np.float32 if ty == "float" else np.float64)
    x, y = operands(name, info, count)
    with tempfile.TemporaryDirectory() as folder:
        vendor, second = NVIDIA if gpu.startswith("sm") else AMD, f", {ty} %b" if name in BINARY else ""
        Path(folder, "k.ll").write_text(KERNEL.format(ty=ty, name=name, second=second, **vendor))
        np.save(f"{folder}/x.npy", x)
        np.save(f"{folder}/y.npy", y)
        run = f"run k.ll --gpu {gpu} --grid {count // 64} --block 64 --out out x.npy y.npy"
        subprocess.run([Path(madcap).resolve(), *run.split()], cwd=folder, check=True, capture_output=True)
        results = np.load(f"{folder}/out/x.npy")
    errors = []
    for a, b, got in zip(x.tolist(), y.tolist(), results.tolist()):
        exact = BINARY[name](a, b) if name in BINARY else FUNCTIONS[name](mp.mpf(a))
        if 0 < abs(exact) < float(info.max):
            errors.append(abs(got - exact) / mp.ldexp(1, max(mp.frexp(exact)[1] - 1, info.minexp) - info.nmant))
    return float(np.max(np.array(errors, dtype=float)))


def main(madcap, gpu, count=65536):
    for name in [*FUNCTIONS, *BINARY]:
        print(name, *(f"{worst(madcap, gpu, name, ty, int(count)):.2f}" for ty in ("float", "double")), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Checks that kernels give the same bits everywhere under --fp-contract=portable, and what that costs. Needs numpy.

Usage: portable_check.py MADCAP FOLDER

FOLDER holds NAME.GPU.ll for each GPU below, and launch/NAME.json and launch/NAME.npz with a launch and its buffers.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np

GPUS = ["sm_80", "gfx942", "gfx1100"]
PORTABLE = "--fp-contract=portable"
INSTRUCTION = re.compile(r"(?m)^\t(?!\.|s_delay_alu|s_clause)[a-z@]")
FUSED = re.compile(r"(?m)\tfma\.|v_(pk_|dual_)?fma")


def results(madcap: str, module: Path, flags: list[str]) -> bytes:
    """Every buffer after a run, with all NaNs made one."""
    name = module.name.split(".")[0]
    launch = json.loads((module.parent / "launch" / f"{name}.json").read_text())
    stored = np.load(module.parent / "launch" / f"{name}.npz")
    buffers = [arg["buffer"] for arg in launch["args"] if "buffer" in arg]
    arguments = [
        f"{arg['buffer']}.npy"
        if "buffer" in arg
        else f"bytes:{arg['bytes']}"
        if "bytes" in arg
        else f"{arg['type']}:{arg['value']}"
        for arg in launch["args"]
    ]
    shape = [f"--{key}={','.join(map(str, launch[key]))}" for key in ("grid", "block")]
    with tempfile.TemporaryDirectory() as scratch:
        for buffer in buffers:
            np.save(Path(scratch) / f"{buffer}.npy", stored[buffer])
        command = [madcap, "run", str(module), PORTABLE, *flags, *shape, "--kernel", launch["kernel"], "--out", "after"]
        subprocess.run([*command, *arguments], cwd=scratch, check=True, capture_output=True)
        arrays = [np.load(Path(scratch) / "after" / f"{buffer}.npy") for buffer in buffers]
    return b"".join((np.where(np.isnan(a), np.nan, a) if a.dtype.kind == "f" else a).tobytes() for a in arrays)


def listing(madcap: str, module: Path, gpu: str, *flags: str) -> subprocess.CompletedProcess[str]:
    command = [madcap, "compile", str(module), "--gpu", gpu, "--emit", "asm", "-o", "-", *flags]
    return subprocess.run(command, check=True, capture_output=True, text=True)


def main(madcap: str, folder: Path) -> int:
    failures = 0
    costs: dict[str, list[float]] = {gpu: [] for gpu in GPUS}
    for first in sorted(folder.glob(f"*.{GPUS[0]}.ll")):
        if not re.search(r"= f(add|sub|mul|div) |@llvm\.fma", first.read_text()):
            continue
        name = first.name.split(".")[0]
        outcomes, columns, is_promised = set(), [], True
        for gpu in GPUS:
            module = folder / f"{name}.{gpu}.ll"
            runs = [[], ["--gpu", gpu, "-O1"], ["--gpu", gpu, "-O3"]]
            outcomes |= {results(madcap, module, flags) for flags in runs}
            usual, portable = listing(madcap, module, gpu), listing(madcap, module, gpu, PORTABLE)
            is_promised &= "warning" not in portable.stderr
            counts = [len(INSTRUCTION.findall(code.stdout)) for code in (usual, portable)]
            fused = [len(FUSED.findall(code.stdout)) for code in (usual, portable)]
            costs[gpu].append(counts[1] / counts[0])
            columns.append(f"{gpu} {counts[0]}>{counts[1]} ({fused[0]}>{fused[1]} fused)")
        failures += is_promised and len(outcomes) > 1
        print(f"{name:16}", "same  " if len(outcomes) == 1 else "DIFFER" if is_promised else "warned", *columns)
    for gpu, ratios in costs.items():
        print(f"{gpu}: {geometric_mean(ratios):.3f} times the instructions, at worst {max(ratios):.2f}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(str(Path(sys.argv[1]).resolve()), Path(sys.argv[2]).resolve()))

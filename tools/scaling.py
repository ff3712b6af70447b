"""How time and memory grow when an input is ten times as large, for each shape in shapes.py. Needs GNU time.

cargo build --release && python tools/scaling.py
"""

import argparse
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from shapes import SHAPES

GROWTH = 10


@dataclass(frozen=True)
class Cost:
    milliseconds: float
    megabytes: float


def cpu_milliseconds(command: list[str]) -> float:
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return (usage.ru_utime + usage.ru_stime) * 1e3


def peak_megabytes(command: list[str]) -> float:
    """A child of this process would start from Python's own peak."""
    report = subprocess.run(["time", "-f", "%M", *command], capture_output=True, text=True, check=True).stderr
    return int(report.split()[-1]) / 1024


def costs(commands: list[list[str]], runs: int) -> list[Cost]:
    """The commands take turns, so that all meet the same noise."""
    rounds = [[cpu_milliseconds(command) for command in commands] for _ in range(runs)]
    return [Cost(min(times), peak_megabytes(command)) for command, *times in zip(commands, *rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=f"of {', '.join(SHAPES)}")
    parser.add_argument("--gpus", nargs="+", default=["sm_80", "gfx942", "gfx1100"])
    parser.add_argument("--madcap", default="target/release/madcap")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    print(f"{'':22}{'size':>9}{'ms':>9}{'MB':>7}{'time':>8}{'memory':>8}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.shapes:
            shape = SHAPES[name]
            for gpu in options.gpus:
                if shape.is_assembly and gpu.startswith("sm_"):
                    continue
                commands = []
                for size in (1, shape.size, GROWTH * shape.size):
                    path = Path(scratch, f"{size}.{'s' if shape.is_assembly else 'll'}")
                    path.write_text(shape.text(gpu, size))
                    commands.append([options.madcap, "compile", str(path), "--gpu", gpu, "-o", os.devnull])
                least, small, large = costs(commands, options.runs)
                time = (large.milliseconds - least.milliseconds) / (small.milliseconds - least.milliseconds)
                print(
                    f"{name:13}{gpu:9}{GROWTH * shape.size:9}{large.milliseconds:9.0f}{large.megabytes:7.0f}"
                    f"{time:7.1f}x{large.megabytes / small.megabytes:7.1f}x",
                    flush=True,
                )


if __name__ == "__main__":
    main()

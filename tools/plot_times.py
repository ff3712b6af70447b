"""Plots each input's compile time against LLVM's, from tables that madcap-bench has printed. Needs matplotlib.

python tools/plot_times.py docs/compile-times.svg Triton.txt CUB.txt
"""

import re
import sys
from pathlib import Path

from matplotlib import pyplot

ROW = re.compile(r"\.(?:ll|s)\s+([\d.]+)\s+([\d.]+)\s+[\d.]+x$", re.MULTILINE)
LLVM_RANGE = (1, 5000)


def main() -> None:
    output, *tables = map(Path, sys.argv[1:])
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "madcap", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(7.5, 4.6), layout="constrained")
    for ratio in (1, 10, 20, 50):
        axes.plot(LLVM_RANGE, [time / ratio for time in LLVM_RANGE], color="0.75", linewidth=0.8, zorder=0)
        at = min(0.8 * LLVM_RANGE[1], 300 * ratio)
        axes.text(at, at / ratio, f"{ratio}x", ha="right", va="bottom", color="0.4")
    for table in tables:
        rows = [(float(llvm), float(madcap)) for llvm, madcap in ROW.findall(table.read_text())]
        axes.scatter(*zip(*rows, strict=True), s=11, alpha=0.75, linewidths=0, label=table.stem)
    axes.set(xscale="log", yscale="log", xlim=LLVM_RANGE, ylim=(0.04, 500), xlabel="LLVM 22, ms", ylabel="madcap, ms")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.legend(loc="upper left", frameon=False)
    figure.savefig(output, metadata={"Date": None})


if __name__ == "__main__":
    main()

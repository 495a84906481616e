"""Writes the benchmark's table and chart into the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
HEADER = (
    "| Workload | Sampan, ms | PyTorch, ms | Speed-up | Sampan, MiB | PyTorch, MiB |\n"
    "|---|---:|---:|---:|---:|---:|"
)


def table(results, peak_gflops):
    rows = [
        f"| `{name}` | {ours.seconds * 1e3:.1f} | {peer.seconds * 1e3:.1f} "
        f"| {peer.seconds / ours.seconds:.2f}x | {ours.mebibytes:.0f} | {peer.mebibytes:.0f} |"
        for name, (_, ours, peer) in results.items()
    ]
    peak = f"A loop of bare multiply-adds reaches {peak_gflops:.0f} GFLOP/s on all cores together."
    return "\n".join([HEADER, *rows, "", peak])


def draw(results, path):
    from matplotlib.figure import Figure

    ratios = [peer.seconds / ours.seconds for _, ours, peer in results.values()]
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(results), ratios, color="#1f6f8b"), fmt="%.1fx", padding=3)
    axes.axvline(1, color="#c0392b", linewidth=1, label="PyTorch")
    axes.invert_yaxis()
    axes.set_xlabel("Training steps a second, as a multiple of PyTorch's")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)


def record(results, peak_gflops):
    page = DOCS / "performance.md"
    marks = re.compile(r"(<!-- make bench -->\n).*?(<!-- end -->)", re.DOTALL)
    filled = table(results, peak_gflops)
    page.write_text(marks.sub(lambda m: f"{m[1]}{filled}\n{m[2]}", page.read_text()))
    draw(results, DOCS / "pictures" / "speed.png")

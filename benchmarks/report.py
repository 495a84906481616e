"""Writes the benchmarks' tables and chart into the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
HEADER = (
    "| Workload | Sampan, ms | Fastest peer, ms | Speed-up | Sampan, MiB | That peer, MiB |\n"
    "|---|---:|---|---:|---:|---:|"
)


def table(results, peak_gflops):
    rows = [
        f"| `{name}` | {ours.seconds * 1e3:.1f} | {peer.seconds * 1e3:.1f}, {peer.system} "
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
    axes.axvline(1, color="#c0392b", linewidth=1, label="The faster of PyTorch and JAX")
    axes.invert_yaxis()
    axes.set_xlabel("Training steps a second, as a multiple of the fastest peer's")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)


def fill(page, target, content):
    """Replace what stands between the marks of a make target."""
    marks = re.compile(rf"(<!-- make {target} -->\n).*?(<!-- end -->)", re.DOTALL)
    page.write_text(marks.sub(lambda m: f"{m[1]}{content}\n{m[2]}", page.read_text()))


def record(results, peak_gflops):
    fill(DOCS / "performance.md", "bench", table(results, peak_gflops))
    draw(results, DOCS / "pictures" / "speed.png")


def record_gpu(results, precisions, card, peer):
    """`results` has, for each workload and precision, Sampan's and the peer's seconds."""
    titles = (f"Sampan in {name}, ms | PyTorch, ms | Speed-up" for name in precisions)
    lines = [f"| Workload | {' | '.join(titles)} |", "|---|" + "---:|" * 3 * len(precisions)]
    for name, pairs in results.items():
        cells = (
            f"{own * 1e3:.2f} | {other * 1e3:.2f} | {other / own:.2f}x" for own, other in pairs
        )
        lines.append(f"| `{name}` | {' | '.join(cells)} |")
    lines += ["", f"The card is an {card}, and the peer is {peer}."]
    fill(DOCS / "gpu.md", "bench-gpu", "\n".join(lines))

"""Writes the benchmarks' tables and charts into the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
PERFORMANCE = DOCS / "performance.md"
COLOURS = ("#1f6f8b", "#99c5d3")


def fill(page, target, content):
    """Replace what stands between the marks of a make target."""
    marks = re.compile(rf"(<!-- make {target} -->\n).*?(<!-- end -->)", re.DOTALL)
    text, count = marks.subn(lambda m: f"{m[1]}{content}\n{m[2]}", page.read_text())
    if count != 1:
        raise ValueError(f"{page} has {count} places for the results of make {target}")
    page.write_text(text)


def table(titles, rows):
    """The first column holds the names of workloads, and the others are aligned as numbers."""
    lines = [f"| {' | '.join(titles)} |", "|---|" + "---:|" * (len(titles) - 1)]
    return "\n".join(lines + [f"| `{name}` | {' | '.join(cells)} |" for name, *cells in rows])


def draw(picture, series, peer):
    """`series` maps each entry of the legend to the speed-ups of its workloads."""
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(name for ratios in series.values() for name in ratios))
    height = 0.8 / len(series)
    figure = Figure(figsize=(7, 1.1 + 0.25 * len(names) * len(series)), layout="constrained")
    axes = figure.subplots()
    for index, (label, ratios) in enumerate(series.items()):
        places = [names.index(name) + (index + 0.5) * height - 0.4 for name in ratios]
        bars = axes.barh(places, list(ratios.values()), height, color=COLOURS[index], label=label)
        axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.axvline(1, color="#c0392b", linewidth=1, label=peer)
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.set_xlabel("Speed, as a multiple of the peer's")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside upper center", ncols=len(series) + 1)
    figure.savefig(DOCS / "pictures" / picture, dpi=110)


def record_training(results, peak_gflops):
    """`results` has, for each workload, Sampan's run, the fastest peer's and the smallest one's."""
    titles = ["Workload", "Sampan, ms", "Fastest peer, ms", "Speed-up"]
    titles += ["Sampan, MiB", "Smallest peer, MiB"]
    ratios = {name: peer.seconds / ours.seconds for name, (ours, peer, _) in results.items()}
    rows = [
        (
            name,
            f"{ours.seconds * 1e3:.2f}",
            f"{peer.seconds * 1e3:.2f}, {peer.system}",
            f"{ratios[name]:.2f}x",
            f"{ours.mebibytes:.0f}",
            f"{smallest.mebibytes:.0f}, {smallest.system}",
        )
        for name, (ours, peer, smallest) in results.items()
    ]
    peak = f"A loop of bare multiply-adds reaches {peak_gflops:.0f} GFLOP/s on all cores together."
    fill(PERFORMANCE, "bench", f"{table(titles, rows)}\n\n{peak}")
    draw("speed.png", {"Training in Sampan": ratios}, "The faster of PyTorch and JAX")


def record_inference(results):
    """`results` has, for each workload and batch size, the seconds of the three systems."""
    titles = ["Workload", "Batch size", "Sampan, ms", "ONNX Runtime, ms", "PyTorch, ms", "Speed-up"]
    rows, series = [], {}
    for (name, batch), (ours, *peers) in results.items():
        ratio = series.setdefault(f"Batch size {batch}", {})[name] = min(peers) / ours
        times = (f"{seconds * 1e3:.3f}" for seconds in (ours, *peers))
        rows.append((name, str(batch), *times, f"{ratio:.2f}x"))
    fill(PERFORMANCE, "bench-inference", table(titles, rows))
    draw("inference.png", series, "The faster of ONNX Runtime and PyTorch")


def record_encoders(results):
    """`results` has, for each workload and precision, the seconds of every system that ran."""
    titles = ["Workload", "Precision", "Sampan, ms", "Fastest peer, ms", "Speed-up"]
    titles += ["llama.cpp, ms"]
    rows, series = [], {}
    for (name, precision), times in results.items():
        peer = min(times.keys() - {"Sampan"}, key=times.get)
        ratio = series.setdefault(precision, {})[name] = times[peer] / times["Sampan"]
        shown = {system: f"{seconds * 1e3:,.0f}" for system, seconds in times.items()}
        cells = shown["Sampan"], f"{shown[peer]}, {peer}", f"{ratio:.2f}x"
        rows.append((name, precision, *cells, shown.get("llama.cpp", "")))
    fill(PERFORMANCE, "bench-encoders", table(titles, rows))
    draw("encoders.png", series, "The fastest peer at that precision")


def record_gpu(results, precisions, card, peer):
    """`results` has, for each workload and precision, Sampan's and the peer's seconds."""
    titles = ["Workload"]
    for name in precisions:
        titles += [f"Sampan in {name}, ms", "PyTorch, ms", "Speed-up"]
    cells = "{:.2f} | {:.2f} | {:.2f}x".format
    rows = [
        (name, *(cells(own * 1e3, other * 1e3, other / own) for own, other in pairs))
        for name, pairs in results.items()
    ]
    machine = f"The card is an {card}, and the peer is {peer}."
    fill(DOCS / "gpu.md", "bench-gpu", f"{table(titles, rows)}\n\n{machine}")

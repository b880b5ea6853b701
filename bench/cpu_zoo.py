"""Compares Tarn on the CPU with PyTorch (training time and memory) and ONNX Runtime (inference time).

Run it through bench/cpu, on an otherwise idle machine. It prints Markdown tables.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch_model import Network, batch_size, load_config, make_step

ROOT = Path(__file__).resolve().parent.parent
TARN = ROOT / "build" / "tarn"
THREADS = len(os.sched_getaffinity(0))
ROUNDS = 3

# Gives the milliseconds that one step takes.
Timer = Callable[[], float]
Results = dict[str, dict[str, float]]


def tarn_timer(model: Path, *flags: str) -> Timer:
    def measure() -> float:
        time.sleep(0.3)  # until the other libraries' idle threads stop spinning
        report = subprocess.run([TARN, "bench", model, "--json", *flags], check=True, capture_output=True).stdout
        return float(json.loads(report)["ms_per_step"])

    return measure


def python_timer(step: Callable[[], object]) -> Timer:
    def measure() -> float:
        step()
        times: list[float] = []
        deadline = time.perf_counter() + 0.7
        while (start := time.perf_counter()) < deadline:
            step()
            times.append(time.perf_counter() - start)
        return statistics.median(times) * 1e3

    return measure


def alternate(timers: dict[str, Timer]) -> dict[str, float]:
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in timers}


def training(model: Path) -> dict[str, float]:
    config = load_config(model)
    layouts = [False, True] if len(config["model"]["input"]) >= 3 else [False]
    timers = {str(last): python_timer(make_step(config, "cpu", last, fused=True)) for last in layouts}
    times = alternate({"Tarn": tarn_timer(model), **timers})
    return {"Tarn": times["Tarn"], "PyTorch": min(times[name] for name in timers)}


def inference(model: Path, size: int | None = None) -> dict[str, float]:
    import onnxruntime

    config = load_config(model)
    size = size or batch_size(config)
    batch = torch.randn(size, *config["model"]["input"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        torch.onnx.export(Network(config).eval(), (batch,), file.name, input_names=["input"], dynamo=False)
        runtime = onnxruntime.InferenceSession(file.name, options)
    feed = {"input": batch.numpy()}
    tarn = tarn_timer(model, "--eval", "--set", f"train.batch_size={size}")
    return alternate({"Tarn": tarn, "ONNX Runtime": python_timer(lambda: runtime.run(None, feed))})


def peak_megabytes(*command: str | Path) -> float:
    """Through GNU time, since a child of this process would start from this process's own peak."""
    done = subprocess.run(["time", "--format=%M", *command], check=True, capture_output=True, text=True)
    return int(done.stderr.split()[-1]) * 1024 / 1e6


def memory(model: Path) -> dict[str, float]:
    return {
        "Tarn": peak_megabytes(TARN, "bench", model),
        "PyTorch": peak_megabytes(sys.executable, __file__, "--only-train", model),
    }


def ratio(row: dict[str, float]) -> float:
    ours, theirs = row.values()
    return theirs / ours


def report(title: str, models: list[Path], measure: Callable[[Path], dict[str, float]]) -> Results:
    results = {model.stem: measure(model) for model in models}
    print(f"\n| {title} | {' | '.join(results[models[0].stem])} | Ratio |\n| --- | ---: | ---: | ---: |")
    for name, row in results.items():
        print(f"| {name} | {' | '.join(f'{value:.3g}' for value in row.values())} | {ratio(row):.1f} |")
    print(f"| Geometric mean | | | {statistics.geometric_mean(map(ratio, results.values())):.1f} |", flush=True)
    return results


def draw_chart(results: Results, path: Path) -> None:
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams["svg.fonttype"] = "none"
    figure = Figure(figsize=(6.5, 1 + 0.3 * len(results)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(results), list(map(ratio, results.values())), color="#27708f"), fmt=" %.1fx")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(f"Training speed on {THREADS} threads, where PyTorch is 1")
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="configurations; by default configs/zoo")
    parser.add_argument("--part", action="append", choices=["training", "memory", "inference"], help="by default all")
    parser.add_argument("--chart", type=Path, help="draw the training ratios into this SVG file")
    parser.add_argument("--only-train", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    models = arguments.models or sorted((ROOT / "configs" / "zoo").glob("*.toml"))
    parts = arguments.part or ["training", "memory", "inference"]
    torch.set_num_threads(THREADS)
    if arguments.only_train:
        step = make_step(load_config(models[0]), "cpu", True, fused=True)
        for _ in range(10):
            step()
        return

    # PyTorch is much faster if malloc keeps freed tensors: M_TRIM_THRESHOLD is -1 and M_MMAP_MAX is -4.
    for parameter, value in ((-1, 1 << 30), (-4, 0)):
        ctypes.CDLL(None).mallopt(parameter, value)
    print(f"PyTorch {torch.__version__}, {THREADS} threads")
    if "training" in parts:
        results = report("Training, ms per step", models, training)
        if arguments.chart:
            draw_chart(results, arguments.chart)
    if "memory" in parts:
        report("Peak memory, MB", models, memory)
    if "inference" in parts:
        report("Inference on 1 sample, ms", models, lambda model: inference(model, 1))
        report("Inference on a training batch, ms", models, inference)


if __name__ == "__main__":
    main()

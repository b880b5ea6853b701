"""Times one training step of each zoo model on an NVIDIA GPU, in Tarn and in PyTorch, and prints Markdown tables."""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from torch_model import Table, load_config, make_step

ROOT = Path(__file__).resolve().parent.parent
KERNELS = ("auto", "vendor")
ROUNDS = 5
ROUND_SECONDS = 0.05
WARM_UP_STEPS = 5


@dataclass
class Row:
    """Milliseconds per step."""

    model: str
    tarn: float
    vendor: float
    eager: float
    graphs: float


def run_tarn(command: list[str | Path], tf32: bool, kernels: str) -> bytes:
    settings = ("backend=cuda", f"tf32={str(tf32).lower()}", f"kernels={kernels}")
    options = [word for setting in settings for word in ("--set", f"device.{setting}")]
    return subprocess.run([*command, *options], check=True, stdout=subprocess.PIPE).stdout


def compile_kernels(program: Path, models: list[Path]) -> None:
    """Fills Tarn's kernel cache on all cores, which only makes the benchmark shorter."""
    with ThreadPoolExecutor() as pool:
        jobs = [
            pool.submit(run_tarn, [program, "inspect", model, "--plan"], False, kernels)
            for model in models
            for kernels in KERNELS
        ]
    for job in jobs:
        job.result()


def time_steps(step: Callable[[], None]) -> float:
    """As `tarn bench` does it: the median round on the host's clock, with one wait for the GPU in each."""

    def seconds_each(count: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            step()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    seconds_each(WARM_UP_STEPS)
    count = int(ROUND_SECONDS / seconds_each(WARM_UP_STEPS)) + 1
    return statistics.median(seconds_each(count) for _ in range(ROUNDS)) * 1e3


def time_torch(config: Table, tf32: bool) -> tuple[float, float]:
    """The eager step and the step as one CUDA graph, each in the faster of the two layouts."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = tf32
    eager, replayed = [], []
    for channels_last in (False, True):
        step = make_step(config, "cuda", channels_last, fused=True)
        # A capture cannot use the default stream, and wants its warm-up on the stream that it records.
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            eager.append(time_steps(step))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            step()
        replayed.append(time_steps(graph.replay))
    return min(eager), min(replayed)


def measure(program: Path, model: Path, tf32: bool) -> Row:
    reports = [json.loads(run_tarn([program, "bench", model, "--json"], tf32, kernels)) for kernels in KERNELS]
    own, vendor = (report["ms_per_step"] for report in reports)
    return Row(model.stem, own, vendor, *time_torch(load_config(model), tf32))


def print_table(title: str, rows: list[Row]) -> None:
    print(f"\n{title}, ms per step:\n")
    print("| Model | Tarn | Tarn, `vendor` | PyTorch eager | PyTorch, CUDA graph | Against eager | Against the graph |")
    print("| --- |" + " ---: |" * 6)
    for row in rows:
        times = " | ".join(f"{ms:.3f}" for ms in (row.tarn, row.vendor, row.eager, row.graphs))
        print(f"| {row.model} | {times} | {row.eager / row.tarn:.1f}x | {row.graphs / row.tarn:.2f}x |")
    eager = statistics.geometric_mean(row.eager / row.tarn for row in rows)
    graphs = statistics.geometric_mean(row.graphs / row.tarn for row in rows)
    print(f"| Geometric mean | | | | | {eager:.1f}x | {graphs:.2f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, default=sorted((ROOT / "configs/zoo").glob("*.toml")))
    parser.add_argument("--tarn", type=Path, default=ROOT / "build/tarn", help="the tarn program")
    arguments = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    compile_kernels(arguments.tarn, arguments.models)
    for title, tf32 in (("Exact float32 on both sides", False), ("TF32 allowed, as PyTorch's default does", True)):
        print_table(title, [measure(arguments.tarn, model, tf32) for model in arguments.models])


if __name__ == "__main__":
    main()

"""Times max pooling, forward plus backward, beside oneDNN, PyTorch and a plain copy, and prints a Markdown table."""

import argparse
import os
import statistics
import subprocess
import time
from typing import NamedTuple

import torch


class Problem(NamedTuple):
    shape: tuple[int, int, int, int]
    kernel: int
    stride: int


PROBLEMS = [
    Problem((64, 6, 28, 28), 2, 2),
    Problem((64, 32, 28, 28), 2, 2),
    Problem((64, 32, 32, 32), 3, 2),
    Problem((32, 64, 112, 112), 3, 2),
]
HEADINGS = {"auto": "Tarn", "vendor": "Tarn, vendor", "onednn": "oneDNN", "pytorch": "PyTorch", "copy": "One copy"}


def time_pytorch(problem: Problem, seconds: float) -> float:
    """The median in milliseconds. It calls the two kernels directly, so autograd's bookkeeping is not counted."""
    x = (2 * torch.rand(problem.shape) - 1).contiguous(memory_format=torch.channels_last)
    window = ([problem.kernel] * 2, [problem.stride] * 2, [0, 0], [1, 1], False)
    grad = torch.rand_like(torch.ops.aten.max_pool2d_with_indices(x, *window)[0])

    def once() -> float:
        start = time.perf_counter()
        _, indices = torch.ops.aten.max_pool2d_with_indices(x, *window)
        torch.ops.aten.max_pool2d_with_indices_backward(grad, x, *window, indices)
        return time.perf_counter() - start

    for _ in range(3):
        once()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        times.append(once())
    return 1000 * statistics.median(times)


def measure(contender: str, problem: Problem, args: argparse.Namespace) -> float:
    if contender == "pytorch":
        return time_pytorch(problem, args.seconds)
    numbers = [*problem.shape, problem.kernel, problem.stride, args.threads, args.seconds]
    environment = {**os.environ, "OMP_NUM_THREADS": str(args.threads)}
    return float(subprocess.check_output([args.program, contender, *map(str, numbers)], env=environment))


def print_row(*fields: str) -> None:
    print("| " + " | ".join(fields) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--program", default="build/pooling_bench", help="the compiled half of the benchmark")
    parser.add_argument("--threads", type=int, default=2, help="for all but the copy")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contender")
    parser.add_argument("--seconds", type=float, default=0.2, help="the length of a turn")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)

    headings = ["Input", "Window", *HEADINGS.values(), "oneDNN / Tarn", "PyTorch / Tarn"]
    print_row(*headings)
    print_row(*["---"] * len(headings))
    for problem in PROBLEMS:
        rounds = [{name: measure(name, problem, args) for name in HEADINGS} for _ in range(args.rounds)]
        ms = {name: statistics.median(times[name] for times in rounds) for name in HEADINGS}
        print_row(
            "x".join(map(str, problem.shape)),
            f"{problem.kernel}, stride {problem.stride}",
            *(f"{value:.3g}" for value in ms.values()),
            *(f"{ms[name] / ms['auto']:.2f}" for name in ("onednn", "pytorch")),
        )
    print(f"\nMilliseconds on {args.threads} threads, with PyTorch {torch.__version__}.")


if __name__ == "__main__":
    main()

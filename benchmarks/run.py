#!/usr/bin/env python3
"""Times the nets of benchmarks/nets with `caffeine time` and prints Markdown tables.

On an H100 the tables compare each time with those of PyTorch and JAX in peers-h100.tsv.
"""

from __future__ import annotations

import argparse
import csv
import json
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CPU_BATCHES = {
    "lenet": 64, "cifar_quick": 100, "alexnet": 16, "googlenet": 8,
    "mobilenet": 16, "resnet50": 8, "vgg16": 4,
}
NETS = list(CPU_BATCHES)
LARGE_NETS = NETS[2:]

Result = dict[str, Any]
# (net, task, batch, precision) -> peer -> ms
Peers = dict[tuple[str, str, int, str], dict[str, float]]


@dataclass(frozen=True)
class Task:
    title: str
    flags: str
    nets: list[str]
    batches: dict[str, int] = field(default_factory=dict)


GPU_TASKS = {
    "train-bf16": Task("Training step, bf16", "--update --precision bf16", NETS),
    "train-tf32": Task("Training step, tf32", "--update --precision tf32", NETS),
    "infer": Task("Inference, bf16", "--phase TEST --precision bf16", LARGE_NETS),
    "infer-1": Task("Inference at batch 1, bf16", "--phase TEST --precision bf16 --batch 1", LARGE_NETS),
}
CPU_TASKS = {
    "train-cpu": Task("Training step, fp32", "--update --cpu --iterations 5", NETS, CPU_BATCHES),
}
TASKS = GPU_TASKS | CPU_TASKS


def read_peers() -> Peers:
    peers: Peers = {}
    with open(HERE / "peers-h100.tsv", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            key = (row["net"], row["task"], int(row["batch"]), row["precision"])
            peers.setdefault(key, {})[row["peer"]] = float(row["ms"])
    return peers


def has_gpu(binary: Path) -> bool:
    return "Device id" in subprocess.run([binary, "device_query"], capture_output=True, text=True).stderr


def measure(binary: Path, name: str, net: str, gpu: int) -> Result:
    task = TASKS[name]
    command = [str(binary), "time", "--json", "--model", str(HERE / "nets" / f"{net}.prototxt")]
    command += task.flags.split()
    if name in GPU_TASKS:
        command += ["--gpu", str(gpu)]
    if net in task.batches:
        command += ["--batch", str(task.batches[net])]
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode != 0:
        last_line = run.stderr.strip().rpartition("\n")[2]
        result = {"net": net, "error": f"status {run.returncode}: {last_line}"}
    else:
        result = json.loads(run.stdout)
    print(f"{name} {net}: {result.get('error') or result['step_ms']}", file=sys.stderr)
    return result


def peers_of(result: Result, peers: Peers) -> dict[str, float]:
    """Times from another kind of device are no comparison."""
    if "H100" not in result["device"]:
        return {}
    return peers.get((result["net"], result["task"], result["batch"], result["precision"]), {})


def print_table(task: Task, results: list[Result], peers: Peers) -> None:
    timed = [result for result in results if "error" not in result]
    compared = bool(timed) and all(peers_of(result, peers) for result in timed)
    peer_columns = ["Fastest peer, ms", "Speed-up", "torch-graph, ms", "Speed-up"] if compared else []
    header = ["Net (batch)", "ms", *peer_columns, "Peak GiB", "Set-up, s"]
    rows = [header, ["---"] + ["---:"] * (len(header) - 1)]
    speed_ups = []
    for result in timed:
        ms = result["step_ms"]
        row = [f"{result['net']} ({result['batch']})", f"{ms:.4g}"]
        if compared:
            times = peers_of(result, peers)
            fastest = min(times, key=times.__getitem__)
            best, graph = times[fastest], times["torch-graph"]
            speed_ups.append((best / ms, graph / ms))
            row += [f"{best:.4g} ({fastest})", f"{best / ms:.2f}x", f"{graph:.4g}", f"{graph / ms:.2f}x"]
        rows.append(row + [f"{result['peak_bytes'] / 2**30:.3f}", f"{result['setup_ms'] / 1000:.1f}"])
    if speed_ups:
        best, graph = map(statistics.geometric_mean, zip(*speed_ups))
        rows.append([f"Geometric mean of {len(timed)}", "", "", f"{best:.2f}x", "", f"{graph:.2f}x", "", ""])

    print(f"### {task.title}" + (f" ({timed[0]['device']})" if timed else "") + "\n")
    for row in rows:
        print("| " + " | ".join(row) + " |")
    for result in results:
        if "error" in result:
            print(f"\n{result['net']} failed with {result['error']}")
    print(flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=HERE.parent / "build/bin/caffeine")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, help="default: all for the GPU, or train-cpu without one")
    parser.add_argument("--nets", nargs="+", choices=NETS, help="default: all that the peers were timed on")
    parser.add_argument("--gpu", type=int, default=0)
    parser.add_argument("--save", type=Path, metavar="FILE", help="write the raw results there, as JSON")
    parser.add_argument("--no-kernels", action="store_true", help="leave out kernel_benchmark")
    arguments = parser.parse_args()
    arguments.binary = arguments.binary.resolve()
    if not arguments.binary.is_file():
        parser.error(f"{arguments.binary} does not exist; run make, or pass --binary")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    peers = read_peers()
    results: dict[str, list[Result]] = {}
    for name in arguments.tasks or (GPU_TASKS if has_gpu(arguments.binary) else CPU_TASKS):
        nets = arguments.nets or TASKS[name].nets
        results[name] = [measure(arguments.binary, name, net, arguments.gpu) for net in nets]
        print_table(TASKS[name], results[name], peers)
        if arguments.save:
            arguments.save.write_text(json.dumps(results, indent=1) + "\n")
    failed = any("error" in result for task in results.values() for result in task)

    kernels = arguments.binary.with_name("kernel_benchmark")
    if kernels.is_file() and not arguments.no_kernels:
        failed |= subprocess.run([kernels]).returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

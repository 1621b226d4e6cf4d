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
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import feeding
from families import FAMILIES

HERE = Path(__file__).resolve().parent
CPU_BATCHES = {
    "lenet": 64,
    "cifar_quick": 100,
    "alexnet": 16,
    "googlenet": 8,
    "mobilenet": 16,
    "resnet50": 8,
    "vgg16": 4,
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
    "train-fp16": Task("Training step, fp16", "--update --precision fp16", LARGE_NETS),
    "deterministic": Task("Training step, bf16, deterministic", "--update --precision bf16 --deterministic", NETS),
    "families": Task("Training step of other families, bf16", "--update --precision bf16", list(FAMILIES)),
    "feeding": Task("Training from an LMDB, bf16", "--update --precision bf16", list(feeding.DATABASES)),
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


def measure(binary: Path, name: str, net: str, gpu: int, folder: Path) -> Result:
    task = TASKS[name]
    model = HERE / "nets" / f"{net}.prototxt"
    if net in FAMILIES:
        model = folder / model.name
        model.write_text(FAMILIES[net]())
    command = [str(binary), "time", "--json", "--model", str(model), *task.flags.split()]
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
        if name == "feeding":
            flags = ["--gpu", str(gpu), "--precision", result["precision"]]
            result["train_ms"] = feeding.training_ms(binary, model, folder, flags)
    print(f"{name} {net}: {result.get('error') or result['step_ms']}", file=sys.stderr)
    return result


def peers_of(result: Result, peers: Peers) -> dict[str, float]:
    """Times from another kind of device are no comparison."""
    if "H100" not in result["device"]:
        return {}
    precision = "bf16" if result["precision"] == "fp16" else result["precision"]
    return peers.get((result["net"], result["task"], result["batch"], precision), {})


def print_table(task: Task, results: list[Result], peers: Peers) -> None:
    timed = [result for result in results if "error" not in result]
    fed = all("train_ms" in result for result in timed)
    compared = not fed and all(peers_of(result, peers) for result in timed)
    if compared:
        comparison = ["Fastest peer, ms", "Speed-up", "torch-graph, ms", "Speed-up"]
    else:
        comparison = ["`train`, ms", "Ratio"] if fed else []
    header = ["Net (batch)", "ms", *comparison, "Peak GiB", "Set-up, s"]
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
        elif fed:
            row += [f"{result['train_ms']:.4g}", f"{result['train_ms'] / ms:.2f}"]
        rows.append(row + [f"{result['peak_bytes'] / 2**30:.3f}", f"{result['setup_ms'] / 1000:.1f}"])
    if speed_ups:
        best, graph = map(statistics.geometric_mean, zip(*speed_ups, strict=True))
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
    parser.add_argument("--nets", nargs="+", choices=[*NETS, *FAMILIES], help="default: all")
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
        nets = [net for net in TASKS[name].nets if not arguments.nets or net in arguments.nets]
        results[name] = []
        for net in nets:
            with tempfile.TemporaryDirectory() as folder:
                results[name].append(measure(arguments.binary, name, net, arguments.gpu, Path(folder)))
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

"""Compares `caffeine train` from an LMDB of raw records with `caffeine time --update`."""

from __future__ import annotations

import random
import re
import statistics
import struct
import subprocess
from pathlib import Path

# Net -> (channels, stored side, records, iterations between log lines)
DATABASES = {"lenet": (1, 28, 20000, 2000), "cifar_quick": (3, 32, 20000, 1000), "resnet50": (3, 256, 2048, 20)}
INTERVALS = 6


def write_database(binary: Path, folder: Path, channels: int, side: int, records: int) -> None:
    generator = random.Random(1)
    with open(folder / "images", "wb") as images:
        images.write(struct.pack(">5I", 0x804, records, channels, side, side))
        for _ in range(records):
            images.write(generator.randbytes(channels * side * side))
    labels = bytes(generator.randrange(10) for _ in range(records))
    (folder / "labels").write_bytes(struct.pack(">2I", 0x801, records) + labels)
    subprocess.run([binary, "convert", "images", "labels", "lmdb"], cwd=folder, check=True, capture_output=True)


def training_ms(binary: Path, model: Path, folder: Path, flags: list[str]) -> float:
    """The median time of a step, by the trainer's own log."""
    channels, side, records, interval = DATABASES[model.stem]
    write_database(binary, folder, channels, side, records)
    name, source, *layers = model.read_text().splitlines()
    batch, _, crop, *_ = re.findall(r"dim: (\d+)", source)
    transform = f"crop_size: {crop} mirror: true mean_value: 128 scale: 0.01"
    data = f'data_param {{ source: "lmdb" backend: LMDB batch_size: {batch} }} transform_param {{ {transform} }}'
    source = f'layer {{ name: "input" type: "Data" top: "data" top: "label" {data} }}'
    (folder / "net.prototxt").write_text("\n".join([name, source, *layers]))
    (folder / "solver.prototxt").write_text(
        'net: "net.prototxt" base_lr: 1e-6 lr_policy: "fixed" momentum: 0.9 weight_decay: 5e-4\n'
        f"display: {interval} max_iter: {INTERVALS * interval + 1} snapshot_after_train: false\n"
    )
    command = [str(binary), "train", "--solver", "solver.prototxt", *flags]
    log = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stderr
    # The first two lines include set-up.
    return 1000 / statistics.median(float(rate) for rate in re.findall(r"\((\S+) iter/s", log)[2:])

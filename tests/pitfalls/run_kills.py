#!/usr/bin/env python3
"""Kills training at random moments, and checks that resuming gives an unbroken run's weights."""

import argparse
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
ITERATIONS = 40  # the solver's max_iter
LONGEST_DELAY = 0.003  # seconds; about one iteration with its snapshot


def finish(command: list[str], folder: Path) -> bytes:
    """Trains to the end, and returns the last weights."""
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        sys.exit(run.stderr)
    return (folder / f"run_iter_{ITERATIONS}.caffemodel").read_bytes()


def kill_midway(command: list[str], folder: Path, chance: random.Random) -> bool:
    """Starts afresh and kills the run after its first snapshot. False if it ended before that."""
    for old in folder.glob("run_iter_*"):
        old.unlink()
    mark = f"run_iter_{chance.randint(1, ITERATIONS - 10)}.solverstate"
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as run:
        if not any(mark in line for line in run.stderr or []):
            sys.exit(f"the run did not write {mark}")
        time.sleep(chance.uniform(0, LONGEST_DELAY))
        run.kill()
    if not any(folder.glob("run_iter_*.solverstate")):
        sys.exit("a kill left no snapshot")
    return run.returncode == -signal.SIGKILL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("caffeine", type=Path)
    parser.add_argument("--gpu")
    parser.add_argument("--kills", type=int, default=5)
    options = parser.parse_args()
    command = [str(options.caffeine.resolve()), "train", "--snapshot", "latest"]
    command += ["--solver", str(HERE / "kills/solver.prototxt")]
    command += ["--gpu", options.gpu, "--deterministic"] if options.gpu else ["--cpu"]
    chance = random.Random(1)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        shutil.copytree(HERE / "data/six_lmdb", folder / "six_lmdb")
        unbroken = finish(command, folder)
        kills = 0
        while kills < options.kills:
            kills += kill_midway(command, folder, chance)
            if finish(command, folder) != unbroken:
                sys.exit(f"after kill {kills}, the resumed run gave other weights")
    print(f"{kills} kills, each resumed to the unbroken run's weights")


if __name__ == "__main__":
    main()

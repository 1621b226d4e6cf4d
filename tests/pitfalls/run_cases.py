#!/usr/bin/env python3
"""Runs the rows of cases.tsv in a temporary copy of this folder."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent


def passes(command: list[str], folder: Path, status: str, pattern: str) -> bool:
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    output = run.stdout + run.stderr
    status_fits = run.returncode == 0 if status == "0" else 1 <= run.returncode <= 125
    if status_fits and re.search(pattern, output):
        return True
    print(f"FAILED {' '.join(command)}: status {run.returncode}; expected {status} and {pattern}")
    print(*output.splitlines()[-5:], sep="\n")
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("caffeine", type=Path)
    parser.add_argument("--gpu")
    options = parser.parse_args()
    device = ["--gpu", options.gpu, "--precision", "fp32"] if options.gpu else ["--cpu"]
    program = [str(options.caffeine.resolve()), *device]
    rows = [line.split("\t") for line in (HERE / "cases.tsv").read_text().splitlines()[1:]]
    with tempfile.TemporaryDirectory() as temporary:
        folder = shutil.copytree(HERE, Path(temporary) / "pitfalls")
        passed = sum(
            passes(program + arguments.split(), folder, status, pattern) for _, arguments, status, pattern in rows
        )
    print(f"{passed} passed, {len(rows) - passed} failed")
    return 0 if passed == len(rows) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Peak memory of `features train` and `features compare` on a corpus and on ten times as much.

python -m benchmarks.features_memory TEXT... [--model M] [--layer L] [--tokens N]
"""

import argparse
import os
import subprocess
import sys
import tempfile


def peak_megabytes(arguments: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "proofglass", "features", *arguments, "--out", folder]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return usage.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="+")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--layer", default="0")
    parser.add_argument("--tokens", type=int, default=70_000, help="in the smaller corpus")
    parser.add_argument("--command", choices=["train", "compare"], default="train")
    given = parser.parse_args()
    small = ["--epochs", "1", "--width", "512"] if given.command == "train" else ["--examples", "100"]
    common = [given.command, *small, "--model", given.model, "--layer", given.layer, "--dtype", "bfloat16"]
    common += [part for text in given.text for part in ("--text", text)]
    for tokens in (given.tokens, 10 * given.tokens):
        peak = peak_megabytes([*common, "--tokens", str(tokens)])
        print(f"{given.command}: {tokens:9,} tokens {peak:6,.0f} MB", flush=True)

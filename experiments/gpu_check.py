"""Run the CUDA tests and the GPU benchmarks, with random weights and no network, and write one report."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from importlib.metadata import distributions
from pathlib import Path

import torch

from joppo.files import write_text

ROOT = Path(__file__).parents[1]
LIBRARIES = ("torch", "triton", "transformers", "peft", "pytorch-lightning", "bitsandbytes", "trl")
TRAINING = "--photos 64 --tokens 300 --sizes mixed --lengths mixed"  # a step of `para_joint`
BENCHMARKS = {
    "step": "step --micro-batches 6",
    "mixed": f"step {TRAINING} --micro-batches 6 --no-generate",
    "40gib": f"step {TRAINING} --no-peer --gib 40",
    "24gib": f"step {TRAINING} --no-peer --gib 24 --set model.precision=4bit",
    "score": "score --photos 32",
}
PARTS = ("tests", *BENCHMARKS)
SMALL = "--workload tiny --photos 2 --tokens 6 --repeats 1 --gib 0"


def arguments(part: str, small: bool) -> list[str]:
    if part == "tests":
        # The other files are left out, as they import tools that a GPU machine need not have.
        files = [f"tests/{path.name}" for path in sorted(ROOT.glob("tests/test_*.py")) if "CUDA" in path.read_text()]
        return ["-m", "pytest", "-q", "--tb=short", "--disable-warnings", "-k", "cuda", "tests/test_cuda.py", *files]
    return f"experiments/benchmark.py {BENCHMARKS[part]} {SMALL if small else '--workload qwen7b'}".split()


def machine() -> str:
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "No GPU"
    versions = {found.name: found.version for found in reversed([*distributions()])}
    libraries = ", ".join(f"{name} {versions[name]}" for name in LIBRARIES if name in versions)
    return f"{device}, with Python {platform.python_version()}, CUDA {torch.version.cuda}, {libraries}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="by default all. Each takes under ten minutes")
    parser.add_argument("--small", action="store_true", help="rehearse at a size that a CPU can run")
    parser.add_argument("--out", type=Path, default=Path("outputs/gpu-check.md"))
    options = parser.parse_args()
    if not options.small and not torch.cuda.is_available():
        sys.exit("torch finds no GPU. To rehearse on a CPU, run: make gpu-check OPTIONS=--small")

    sections, failed = ["# GPU check", machine()], []
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts or PARTS:
            shown, start = arguments(part, options.small), time.monotonic()
            print(f"Running {part}", flush=True)
            command = [sys.executable, *shown, *([] if part == "tests" else ["--folder", folder])]
            offline = os.environ | {"HF_HUB_OFFLINE": "1"}
            done = subprocess.run(command, cwd=ROOT, env=offline, capture_output=True, text=True)
            failed += [part] if done.returncode else []
            outcome, output = ("failed", done.stdout + done.stderr) if done.returncode else ("ran", done.stdout)
            sections.append(f"## {part}: {outcome} in {time.monotonic() - start:.0f} s")
            sections.append(f"```\n$ python {' '.join(shown)}\n{output.strip()}\n```")
            write_text(options.out, "\n\n".join(sections) + "\n")
    print(f"The report is {options.out}.")
    if failed:
        sys.exit(f"These parts failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()

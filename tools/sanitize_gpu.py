"""Runs the cases of tools/gpu_cases under compute-sanitizer's memcheck and racecheck, side by side.

Each part first runs under torch's profiler, to find the library's kernels that no part launches. All need an H100 or
an H200. `HEADRACE_DEVICE=cpu python tools/sanitize_gpu.py --here PART` checks a part's arguments without a GPU.
"""

import argparse
import contextlib
import dataclasses
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from gpu_cases import PARTS, names

from headrace import _core

TOOLS = "racecheck", "memcheck"
LIBRARY = Path(_core.__file__).parent / "lib" / "libheadrace_cuda.so"
LAUNCHED = "launched: "
SHOWN_LINES = 12


@dataclasses.dataclass(frozen=True)
class Run:
    tool: str
    part: str
    portable: str

    def __str__(self) -> str:
        return f"{self.tool} {self.part}{' (portable)' if self.portable == '1' else ''}"

    def command(self) -> list[str]:
        own = [sys.executable, __file__, "--here", self.part]
        if self.tool == "record":
            return [*own, "--record"]
        part = PARTS[self.part]
        watched = ["--kernel-name", f"kns={part.raced}"] if part.raced and self.tool == "racecheck" else []
        return ["compute-sanitizer", "--tool", self.tool, "--error-exitcode", "9", *part.options, *watched, *own]


def run_here(part: str, record: bool) -> bool:
    device = os.environ.get("HEADRACE_DEVICE", "cuda")
    if not record:
        return PARTS[part].run(device)
    import torch

    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        is_right = PARTS[part].run(device)
        torch.cuda.synchronize()
    for name in {event.name for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA}:
        print(LAUNCHED + name)
    return is_right


def execute(run: Run, timeout: float) -> tuple[str, float, list[str]]:
    """The verdict, the seconds and the lines of output."""
    settings = {"HEADRACE_CUDA_PORTABLE": run.portable, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    start = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        child = subprocess.Popen(
            run.command(), stdout=log, stderr=log, env=os.environ | settings, start_new_session=True
        )
        try:
            verdict = "ok" if child.wait(timeout) == 0 else "FAILED"
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()
            verdict = "TIMEOUT"
        log.seek(0)
        lines = log.read().splitlines()
    # Racecheck's warnings leave the exit status alone.
    if verdict == "ok" and run.tool != "record" and not any("SUMMARY: 0 " in line for line in lines):
        verdict = "FAILED"
    return verdict, time.monotonic() - start, lines


def coverage(launched: set[str]) -> tuple[bool, list[str], list[str]]:
    """Whether each kernel template was launched, a summary, and the instantiations that were not."""
    kernels = names.plain_names(names.mangled_in(LIBRARY)).difference(names.UNREACHABLE)
    left = kernels - names.plain_names(launched)
    every, missed = names.by_template(kernels), names.by_template(left)
    never = [template for template in missed if missed[template] == every[template]]
    summary = [f"launched {len(kernels) - len(left)} of {len(kernels)} kernels"]
    summary += [f"NEVER LAUNCHED: {template}" for template in never]
    summary += [f"{t}: {len(missed[t])} of {len(every[t])} not launched" for t in missed if t not in never]
    return bool(kernels) and not never, summary, sorted(left)


def run_all(parts: list[str], tools: tuple[str, ...], jobs: int, timeout: float, report: Path) -> bool:
    runs = [
        Run(tool, part, setting) for tool in ("record", *tools) for part in parts for setting in PARTS[part].settings
    ]
    records = sum(run.tool == "record" for run in runs)
    launched: set[str] = set()
    failures = 0
    with ThreadPoolExecutor(jobs) as pool, report.open("w", buffering=1) as out, contextlib.ExitStack() as stack:
        pending = {pool.submit(execute, run, timeout): run for run in runs}
        stack.callback(pool.shutdown, cancel_futures=True)
        for future in as_completed(pending):
            run, (verdict, seconds, lines) = pending[future], future.result()
            print(f"{verdict} {run} {seconds:.0f} s", flush=True)
            print(f"## {run}: {verdict} in {seconds:.0f} s", *lines, sep="\n", file=out)
            if verdict != "ok":
                failures += 1
                errors = [line[:200] for line in lines if not line.startswith(("right:", LAUNCHED))]
                print(*(f"    {line}" for line in errors[:SHOWN_LINES]), sep="\n", flush=True)
            if run.tool != "record":
                continue
            launched.update(line.removeprefix(LAUNCHED) for line in lines if line.startswith(LAUNCHED))
            records -= 1
            if records == 0:
                is_covered, summary, left = coverage(launched)
                is_whole = len(parts) == len(PARTS)
                failures += is_whole and not is_covered
                print(*(summary if is_whole else summary[:1]), sep="\n", flush=True)
                print("## not launched", *summary, *left, sep="\n", file=out)
    print(f"{failures} failures; details are in {report}")
    return failures == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Parts: " + ", ".join(PARTS))
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="processes at once")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each process")
    parser.add_argument("--only", nargs="+", default=[""], metavar="PART", help="the parts whose names start so")
    parser.add_argument("--list-only", action="store_true", help="record the launches, and skip the sanitizer")
    parser.add_argument("--report", type=Path, default=Path("build/sanitize_gpu.txt"), help="for all output")
    parser.add_argument("--here", choices=PARTS, metavar="PART", help="run one part in this process, with no tool")
    parser.add_argument("--record", action="store_true", help="with --here, print the kernels launched")
    args = parser.parse_args()
    if args.here:
        sys.exit(not run_here(args.here, args.record))
    for start in args.only:
        if not any(part.startswith(start) for part in PARTS):
            parser.error(f"no part starts with {start!r}")
    parts = [part for part in PARTS if part.startswith(tuple(args.only))]
    args.report.parent.mkdir(parents=True, exist_ok=True)
    sys.exit(not run_all(parts, () if args.list_only else TOOLS, args.jobs, args.timeout, args.report))


if __name__ == "__main__":
    main()

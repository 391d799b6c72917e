"""`headrace period --scheduler`: the partitions of a Parquet catalogue, searched by Dask's workers."""

from __future__ import annotations

import logging
import signal
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import headrace as hr
from headrace._info import default_device
from headrace.cli import options
from headrace.cli.catalogue_folder import PeakFolder, find_partitions
from headrace.cli.catalogue_spans import Spans, find_spans
from headrace.cli.catalogue_task import Report, Task, Worker
from headrace.cli.period_files import Findings
from headrace.cli.period_peaks import Totals
from headrace.cli.period_search import Search
from headrace.cli.terminal import Progress, counted, progress_bar, tell
from headrace.period._columns import ReadOptions

_CONNECT_SECONDS = 10
_MOST_NAMED = 10


def search_catalogue(
    paths: list[Path],
    output: Path,
    scheduler: str,
    search: Search,
    request: ReadOptions,
    worker: Worker,
    findings: Findings,
) -> tuple[Totals, dict[str, int]]:
    """Write what is missing of the folder. Gives the totals of all of it, and how many partitions were searched now."""
    partitions = find_partitions(paths, output)
    settings = {name: value for name, value in (asdict(search) | asdict(request)).items() if name != "command_line"}
    totals, counts = Totals(), Counter(partitions=len(partitions), searched=0)

    def add(report: Report) -> None:
        totals.merge(report.totals)
        findings.merge(report.failures, report.errors, report.remarks)

    with (
        PeakFolder(output, settings, partitions) as folder,
        _cluster(scheduler, len(partitions), worker) as (client, worker),
        progress_bar() as progress,
    ):
        progress("looking for curves that span partitions", 0, 0)
        spans = find_spans(client, list(partitions), request.group)
        missing = []
        for source, name in partitions.items():
            task = Task(source, folder.claim, name, spans.get(source, Spans()), search, request, worker)
            if (report := task.earlier_report()) is None:
                missing.append(task)
            else:
                add(report)
        for task, outcome in _outcomes(client, missing, progress):
            if isinstance(outcome, Report):
                counts["searched"] += 1
                add(outcome)
                continue
            task.target.unlink(missing_ok=True)  # It is outdated.
            counts["unsearched"] += 1
            if counts["unsearched"] <= _MOST_NAMED:
                findings.fail("" if str(task.source) in str(outcome) else f"{task.source} was not searched: ", outcome)
    if (more := counts["unsearched"] - _MOST_NAMED) > 0:
        findings.say(f"and {counted(more, 'more partition')} could not be searched")
        findings.failures += more
    if done := counts["partitions"] - counts["searched"] - counts["unsearched"]:
        tell("note", f"kept the peaks of {counted(done, 'partition')} from an earlier run")
    return totals, {name: counts[name] for name in ("partitions", "searched", "unsearched")}


def _outcomes(client: Any, tasks: list[Task], progress: Progress) -> Iterator[tuple[Task, Report | Exception]]:
    """In their order. Dask gives a task again if its worker dies."""
    futures = client.map(Task.run, tasks, pure=False)
    for done, (task, future) in enumerate(zip(tasks, futures, strict=True)):
        progress("searching", done, len(tasks))
        try:
            outcome = future.result()
        except CancelledError:
            raise ConnectionError("the scheduler went away; run again for the partitions that are missing") from None
        except Exception as error:
            outcome = error
        yield task, outcome


@contextmanager
def _cluster(scheduler: str, tasks: int, worker: Worker) -> Iterator[tuple[Any, Worker]]:
    try:
        import dask
        import dask.dataframe
        import distributed
    except ImportError:
        raise ImportError("--scheduler needs Dask; install it with pip install 'headrace[dask]'") from None

    engine: Any = distributed
    with ExitStack() as stack:
        # What goes wrong is said in our own lines.
        stack.callback(logging.disable, logging.NOTSET)
        logging.disable(logging.CRITICAL)
        if scheduler == "local":
            count, worker = _local_workers(tasks, worker)
            stack.enter_context(dask.config.set({"distributed.admin.tick.limit": "1d"}))
            with _deaf_children():
                cluster = engine.LocalCluster(
                    n_workers=count,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # It opens a port all the same.
                    memory_limit=None,
                    silence_logs=logging.CRITICAL,
                )
                scheduler = stack.enter_context(cluster).scheduler_address
        try:
            client = engine.Client(scheduler, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise ValueError(
                f"--scheduler is {scheduler!r}, where no Dask scheduler answers ({error}); give its address, or local"
            ) from None
        stack.enter_context(client)
        if not client.nthreads():
            tell("note", f"the scheduler at {scheduler} has no workers yet; waiting for them")
        yield client, worker


@contextmanager
def _deaf_children() -> Iterator[None]:
    """Ctrl-C reaches all processes of a terminal. Those that start here leave it to us, and print no tracebacks."""
    resource_tracker.ensure_running()  # Its start would lift the block.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _local_workers(tasks: int, worker: Worker) -> tuple[int, Worker]:
    """One for each GPU, or else for each core. They share the cores out."""
    with options.running_on(worker.device, worker.memory):  # Which refuses an absent GPU.
        info = hr.info()
    device = worker.device or default_device()
    gpus = len(info.gpus) if device in ("auto", "cuda") else 0
    count = min(tasks, gpus or (info.threads if device in ("auto", "cpu") else 1))
    return count, replace(worker, threads=max(1, info.threads // count), gpus=gpus)

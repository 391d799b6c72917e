"""`headrace operator fit`: a simulation's surrogate, or the paper's four models at several sizes."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

import headrace as hr
from headrace.cli import options
from headrace.cli.operator_arrays import FAILURES, MODELS, Array, as_runs, in_options, require_paired
from headrace.cli.terminal import counted, print_json, print_rows, tell


@dataclass(frozen=True)
class _Job:
    """What the models of one command share."""

    x: Array
    y: Array
    validation: tuple[Array, Array] | None
    field: hr.operators.DivergenceFree | None
    settings: dict[str, Any]
    device: str | None
    memory: str | None

    def fit(self, size: int, output: Path, shape: Any, mean: Any) -> dict[str, Any]:
        """Save a model of the first `size` runs, and describe it."""
        model = hr.operators.KernelOperator(shape=shape, mean=mean, **self.settings)
        with options.running_on(self.device, self.memory):
            start = time.perf_counter()
            model.fit(self.x[:size], self.y[:size], validation=self.validation, nodes=self.field)
            seconds = time.perf_counter() - start
            model.save(output.resolve())
        figures = "input_shape", "output_shape", "rank", "n_z", "kernel", "mean", "radius", "density", "nugget"
        found = {name: getattr(model, f"{name}_") for name in (*figures, "output_rank", "validation_error")}
        return {"N": size, **found, "seconds": seconds, "output": str(output)}


def fit(
    x: Annotated[str, typer.Argument(metavar="X", help="The inputs, with a run along the first axis.")],
    y: Annotated[str, typer.Argument(metavar="Y", help="The outputs of the same runs.")],
    *,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file; with --all-models, a folder.")
    ],
    validation: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="XV YV", help="Other runs to select by. Default: up to 100 are held out for the search."),
    ] = None,
    shape: Annotated[
        Literal["fixed", "trainable", "auto"] | None, typer.Option(help="The kernel's scales. Default: auto.")
    ] = None,
    mean: Annotated[
        Literal["none", "affine", "auto"] | None, typer.Option(help="The trend under the kernel. Default: affine.")
    ] = None,
    kernel: Annotated[
        Literal["wendland", "matern", "auto"], typer.Option(help="matern is dense, and better on inputs of high rank.")
    ] = "wendland",
    radius: Annotated[float | None, typer.Option(metavar="NUMBER", help="The support's radius, to hold.")] = None,
    density: Annotated[
        float | None, typer.Option(metavar="NUMBER", help="Or the share of pairs within the radius.")
    ] = None,
    max_density: Annotated[float, typer.Option(metavar="NUMBER", help="The most for a selected radius.")] = 0.9,
    nugget: Annotated[float | None, typer.Option(metavar="NUMBER", help="The nugget, to hold.")] = None,
    search: Annotated[Literal["fast", "published"], typer.Option(help="How the rest is selected.")] = "fast",
    amplitude_scaling: Annotated[
        bool, typer.Option("--amplitude-scaling", help="For inputs that are positive multiples of one function.")
    ] = False,
    output_tol: Annotated[
        str, typer.Option(metavar="NUMBER", help="The share of the outputs' norm that compression may lose, or auto.")
    ] = "0",
    ordering: Annotated[
        Literal["input", "sorted", "amd", "dissection", "fewest", "band", "auto"],
        typer.Option(metavar="NAME", help="Of the factorisation: input, sorted, amd, dissection, fewest or band."),
    ] = "auto",
    evaluation: Annotated[
        Literal["coefficients", "lagrange"], typer.Option(help="lagrange solves for each query's weights.")
    ] = "coefficients",
    nodes: Annotated[
        str | None, typer.Option("--nodes", metavar="NODES", help="Where Y has its velocities: an array (m, d).")
    ] = None,
    period: Annotated[
        str | None, typer.Option(metavar="L,L", help="A length for each axis; none or 0 where it is not periodic.")
    ] = None,
    times: Annotated[
        str | None, typer.Option(metavar="T,T", help="For Y of shape (N, m, T, d): its times, as a list or an array.")
    ] = None,
    all_models: Annotated[
        bool, typer.Option("--all-models", help="Fit both shapes with both means, at each --N.")
    ] = False,
    sizes: Annotated[
        list[int] | None,
        typer.Option("--N", metavar="SIZE", min=3, help="Use the first SIZE runs. With --all-models, may be repeated."),
    ] = None,
    device: options.Device = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> int:
    """Learn a simulation's outputs from its inputs.

    An array is FILE, or FILE:NAME where the file holds several: .npy, .npz, HDF5, MATLAB or a table.
    """
    from headrace.io import StoredArray, check_output

    sizes = sorted(set(sizes or []))
    if all_models and (shape or mean or kernel != "wendland"):
        raise ValueError("--all-models sets the shape, the mean and the kernel; leave out --shape, --mean and --kernel")
    if len(sizes) > 1 and not all_models:
        raise ValueError("one model has one size; give --N once, or add --all-models")
    if nodes is None and (period is not None or times is not None):
        raise ValueError("--period and --times describe the geometry; give --nodes too")
    settings: dict[str, Any] = {"kernel": kernel, "radius": radius, "density": density, "nugget": nugget}
    settings |= {"search": search, "amplitude_scaling": amplitude_scaling, "output_tol": _tolerance(output_tol)}
    settings |= {"max_density": max_density, "ordering": ordering, "evaluation": evaluation}
    lengths, listed_times = _periods(period), _numbers(times)
    texts = [x, y, *(validation or (None, None)), nodes, None if listed_times else times]
    sources = [None if text is None else StoredArray.find(text) for text in texts]
    inputs = [source.path for source in sources if source is not None]
    if not all_models:
        check_output(output, inputs=inputs)
    else:
        options.require_folder(output)

    with options.running_on(device, memory) as progress:
        progress("reading", 0, 0)
        xs, ys, x_held, y_held, places, snapshots = (np.empty(0) if one is None else one.read() for one in sources)
        require_paired(xs, ys, (x, y))
        held = None if validation is None else (as_runs(x_held, xs.shape[1:]), as_runs(y_held, ys.shape[1:]))
        field = None
        if nodes is not None:
            moments = None if times is None else listed_times or snapshots
            field = hr.operators.DivergenceFree(places, period=lengths, times=moments)
    if sizes and sizes[-1] > len(xs):
        raise ValueError(f"--N is {sizes[-1]}, but {x} has only {counted(len(xs), 'run')}")
    job, sizes = _Job(xs, ys, held, field, settings, device, memory), sizes or [len(xs)]
    if all_models:
        return _campaign(job, sizes, output, inputs, json=json)
    report = job.fit(sizes[0], output, shape or "auto", mean or "affine")
    if json:
        print_json(report)
    else:
        _print_report(report)
    return 0


def _numbers(text: str | None) -> list[float] | None:
    """None unless the text is numbers with commas between them."""
    try:
        return None if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        return None


def _periods(text: str | None) -> list[float | None] | None:
    if text is None:
        return None
    if (lengths := _numbers(",".join("0" if w.strip().lower() == "none" else w for w in text.split(",")))) is None:
        raise ValueError(f"--period is {text!r}; it needs a length or none for each axis, such as 4,none")
    return [length or None for length in lengths]


def _tolerance(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise ValueError(f"--output-tol is {text!r}; it must be a number, or auto") from None


def _campaign(job: _Job, sizes: list[int], folder: Path, inputs: list[Path], *, json: bool) -> int:
    """Each model is saved as soon as it is fitted, so a failure or Ctrl-C loses no other."""
    from headrace.io import check_output

    plan = [(size, name, folder / f"{name}_N{size}.hr") for size in sizes for name in MODELS]
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    for _, _, path in plan:
        check_output(path, inputs=inputs)
    reports, failures = [], {}
    for size, name, path in plan:
        try:
            reports.append({"model": name, **job.fit(size, path, *MODELS[name])})
        except FAILURES as error:
            failures[path] = in_options(error)
            continue
        if json:
            print_json(reports[-1])
    if not reports and is_new:
        folder.rmdir()
    if not reports and len(reasons := set(failures.values())) == 1:
        raise ValueError(reasons.pop())
    for path, reason in failures.items():
        tell("error", f"{path} {'is left as it was' if path.exists() else 'was not written'}: {reason}")
    if reports and not json:
        _print_campaign(reports)
    return 0 if not failures else 1 if reports else 2


def _error_of(report: dict[str, Any]) -> str:
    return "not measured" if report["validation_error"] is None else f"{report['validation_error']:.3g}"


def _print_report(report: dict[str, Any]) -> None:
    shapes = [" x ".join(map(str, report[side])) or "1" for side in ("input_shape", "output_shape")]
    held = f"radius {report['radius']:.4g}, density {report['density']:.3g}, nugget {report['nugget']:.3g}"
    print_rows(
        [
            ("Runs", f"{report['N']:,}, each with an input of {shapes[0]} and an output of {shapes[1]}"),
            ("Rank of the inputs", f"{report['rank']:,}"),
            ("Model", f"{report['kernel']} kernel, mean {report['mean']}, {held}"),
            ("Validation error", _error_of(report)),
            ("Fit time", f"{report['seconds']:.2f} s"),
            ("Saved", report["output"]),
        ]
    )


def _print_campaign(reports: list[dict[str, Any]]) -> None:
    rows = [
        (r["output"], f"{r['N']:,}", f"{r['density']:.3g}", f"{r['nugget']:.3g}", _error_of(r), f"{r['seconds']:.2f}")
        for r in reports
    ]
    print_rows([("file", "N", "density", "nugget", "validation error", "seconds"), *rows], align="<>>>>>")

"""`headrace operator cost`: the memory and the speed of saved operators, rebuilt under an ordering."""

import re
from pathlib import Path
from typing import Annotated, Literal

import typer

import headrace as hr
from headrace.cli import options
from headrace.cli.operator_arrays import FAILURES, MODELS, as_runs, in_options, load_model
from headrace.cli.terminal import print_json, tell


def cost(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="Model files, or folders of .hr files.")],
    *,
    test: Annotated[tuple[str, str], typer.Option(metavar="XT YT", help="The inputs and outputs of test runs.")],
    sizes: Annotated[
        list[int] | None,
        typer.Option("--N", metavar="SIZE", min=1, help="Keep the models of this size. May be repeated."),
    ] = None,
    rule: Annotated[
        Literal["band", "fewest", "default"], typer.Option(help="The ordering; default is nested dissection.")
    ] = "band",
    compare: Annotated[bool, typer.Option("--compare", help="Measure four orderings in place of the rule's.")] = False,
    compare_models: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Compare only for this model, such as fixed_affine. May be repeated."),
    ] = None,
    repetitions: Annotated[int, typer.Option(metavar="N", min=1, max=1_000_000, help="Of the timed queries.")] = 11,
    device: options.Device = None,
    memory: options.Memory = None,
    _: Annotated[bool, typer.Option("--json", help="The result is JSON in any case.")] = False,
) -> int:
    """Rebuild models with no search, check that their predictions are unchanged, and print their costs as JSON lines.

    An array is FILE, or FILE:NAME where the file holds several: .npy, .npz, HDF5, MATLAB or a table.
    """
    from headrace.io import StoredArray

    paths, chosen = _model_files(models), set(compare_models or [])
    if unknown := chosen - {*MODELS, *(path.stem for path in paths)}:
        raise ValueError(f"--compare-models is {min(unknown)!r}; it must be {', '.join(MODELS)} or a model file's stem")
    with options.running_on(device, memory) as progress:
        progress("reading", 0, 0)
        x, y = (StoredArray.find(text).read() for text in test)

    measured = failed = 0
    sizes_found, names_found = set[int](), set[str]()
    for path in paths:
        try:
            with options.running_on(device, memory) as progress:
                progress(path.stem, 0, 0)
                model = load_model(path)
                sizes_found.add(model.n_runs_)
                if sizes and model.n_runs_ not in sizes:
                    continue
                names = {_name_of(model), path.stem}
                names_found |= names
                rows = hr.operators.cost_report(
                    model,
                    as_runs(x, model.input_shape_),
                    as_runs(y, model.output_shape_),
                    rule=rule,
                    compare=bool(chosen & names) if chosen else compare,
                    repetitions=repetitions,
                    case=path.stem,
                )
        except FAILURES as error:
            reason = in_options(error)
            tell("error", reason if str(path) in reason else f"{path}: {reason}")
            failed += 1
            continue
        measured += 1
        for row in rows:
            print_json(row)

    if not measured and not failed:
        raise ValueError(f"--N keeps no model; their sizes are {', '.join(map(str, sorted(sizes_found)))}")
    if not measured:
        return 2
    for size in sorted(set(sizes or []) - sizes_found):
        tell("warning", f"--N {size} matches no model")
    for name in sorted(chosen - names_found):
        tell("warning", f"--compare-models {name} matches no model")
    return 1 if failed else 0


def _model_files(given: list[Path]) -> list[Path]:
    paths = []
    for path in given:
        found = sorted(path.glob("*.hr"), key=_natural_order) if path.is_dir() else [path]
        if not found:
            raise ValueError(f"{path} holds no .hr files; name the models")
        paths += found
    return list(dict.fromkeys(paths))


def _natural_order(path: Path) -> list[int | str]:
    """N500 comes before N1000."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", path.name))]


def _name_of(model: hr.operators.KernelOperator) -> str:
    """The `model` of its rows, which is needed before they are measured."""
    is_trained = model.shape == "trainable" or model.log_scales_.any() or model.residual_ratio_ != 1
    kind = "trainable" if is_trained else "fixed", model.mean_
    return next(name for name in MODELS if MODELS[name] == kind)

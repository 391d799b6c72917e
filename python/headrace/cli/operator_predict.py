"""`headrace operator predict`: a saved operator's outputs for new inputs, at its nodes or between them."""

import warnings
from pathlib import Path
from time import perf_counter
from typing import Annotated

import numpy as np
import typer

from headrace.cli import options
from headrace.cli.operator_arrays import as_runs, load_model
from headrace.cli.terminal import counted, print_json, print_line, tell
from headrace.operators._queries import UnlikeWarning

_FLAGGED_SHOWN = 10


def predict(
    model_path: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")],
    x: Annotated[str, typer.Argument(metavar="X", help="New inputs, with a run along the first axis.")],
    *,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT.npy", help="The NumPy file to write.")],
    points: Annotated[
        str | None, typer.Option("--points", metavar="POINTS", help="Give the divergence-free field at these points.")
    ] = None,
    time: Annotated[float | None, typer.Option(metavar="T", help="Give the field at this time alone.")] = None,
    device: options.Device = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Predict the outputs of new inputs, and warn of any that is unlike the training inputs.

    An array is FILE, or FILE:NAME where the file holds several: .npy, .npz, HDF5, MATLAB or a table.
    """
    from headrace.io import StoredArray, check_output, whole_file

    with options.running_on(device, memory) as progress:
        progress("reading", 0, 0)
        model = load_model(model_path)
        sources = [StoredArray.find(text) for text in (x, points) if text is not None]
        check_output(output, inputs=[model_path, *(source.path for source in sources)])
        if output.suffix.lower() != ".npy":
            raise ValueError(f"cannot write {output}: predictions are a NumPy array; give a name that ends in .npy")
        queries = as_runs(sources[0].read(), model.input_shape_)
        places = None if points is None else as_runs(sources[1].read(), model.output_shape_[-1:])
        with warnings.catch_warnings(action="ignore", category=UnlikeWarning):
            start = perf_counter()
            predicted, info = model.predict(queries, points=places, time=time, return_info=True)
            seconds = perf_counter() - start
        progress("writing", 0, 0)
        with whole_file(output) as file:
            np.save(file, predicted)

    flagged = info.unlike.tolist()
    if flagged:
        listed = ", ".join(map(str, flagged[:_FLAGGED_SHOWN]))
        listed += ", ...; --json lists all" if len(flagged) > _FLAGGED_SHOWN else ""
        tell(
            "warning",
            f"{len(flagged):,} of {counted(len(queries), 'query', 'queries')} unlike the training inputs, where "
            f"predictions fade to the model's mean (counting from 0: {listed})",
        )
    if json:
        written = {"queries": len(queries), "shape": predicted.shape, "output": str(output)}
        print_json({**written, "flagged": flagged, "seconds": seconds})
    else:
        print_line(f"Wrote {counted(len(queries), 'prediction')} to {output}, an array of shape {predicted.shape}")

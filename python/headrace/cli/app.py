"""The list of commands."""

from typing import Annotated

import typer

import headrace as hr
from headrace.cli import bench, demo, eigh_study, fit, info, moments, operators, period, predict

app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
app.command()(fit.fit)
app.command()(predict.predict)
app.command()(period.period)
app.command()(demo.demo)
app.command()(info.info)
app.add_typer(bench.app, name="bench")
app.add_typer(moments.app, name="moments")
app.add_typer(operators.app, name="operator")

eigh = typer.Typer(help="Eigendecompositions of batches of symmetric matrices.")
eigh.command()(eigh_study.study)
app.add_typer(eigh, name="eigh")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"headrace {hr.__version__}")
        raise typer.Exit


@app.callback()
def headrace(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Tuned solvers for CPU and GPU."""

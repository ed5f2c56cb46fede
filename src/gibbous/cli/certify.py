"""`gibbous certify`: judge draws from any sampler."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gibbous.cli import options, output, pages

StatesFile = Annotated[
    Path, Argument(metavar="STATES", help="A .npy or CSV file with a row for each draw.", show_default=False)
]
Unordered = Annotated[bool, Option("--unordered", help="The draws are independent, and were sorted or shuffled.")]
Effort = Annotated[float, Option(help="Scales how much of a large file is examined; inf examines all of it.")]


def certify(
    path: options.ModelFile,
    states: StatesFile,
    beta: options.Beta,
    format: options.Format = None,
    maximize: options.Maximize = False,
    unordered: Unordered = False,
    effort: Effort = 1.0,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Check whether draws from any sampler or hardware follow the model.

    Spins are +1 and -1, or 1 and 0. A CSV file may have a header of the model's labels, and a column named chain.
    The exit code is 0 whether the draws pass or fail.
    """
    from gibbous import ising
    from gibbous.ising.describing import model_row

    with pages.reporting(report, path, states) as page:
        model = ising.read(path, format=format, maximize=maximize)
        page.result = certificate = ising.certify(model, beta, states, ordered=not unordered, effort=effort)
        if as_json:
            output.print_json({"model": output.model_json(model), **certificate.to_dict()})
        else:
            output.print_rows([model_row(model), *certificate.describe().tables[0].rows])

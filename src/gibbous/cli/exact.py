"""`gibbous exact`: answers without sampling, for models of small width."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from gibbous.cli import options, output
from gibbous.errors import TooLarge

if TYPE_CHECKING:
    from gibbous.ising import Exact

MaxBytes = Annotated[int | None, Option(help="Memory allowed; half of the machine's, up to 16 GiB, if left out.")]

# Python neither writes nor reads an integer of more than 4,300 digits by default.
_UNPRINTABLE = 10**4300


def exact(
    path: options.ModelFile,
    beta: options.Beta,
    format: options.Format = None,
    maximize: options.Maximize = False,
    max_bytes: MaxBytes = None,
    as_json: options.Json = False,
) -> None:
    """Compute log Z, the marginals and the ground state exactly.

    This works for chains, trees, strips, grids up to about 24 by 24 and any model of up to about 28 spins.
    """
    from gibbous import ising

    model = ising.read(path, format=format, maximize=maximize)
    answers = ising.exact(model, beta, max_bytes=max_bytes)
    (_print_json if as_json else _print_text)(answers)


def _print_json(answers: "Exact") -> None:
    model, (state, energy) = answers.model, answers.ground_state()
    output.print_json(
        {
            "model": output.model_json(model),
            "beta": answers.beta,
            "width": answers.width,
            "log_z": answers.log_z(),
            "energy": answers.mean_energy(),
            "magnetization": answers.magnetization(),
            "marginals": answers.marginals(),
            "ground_energy": energy,
            "ground_objective": model.objective.of(answers.ground_energy()),
            "degeneracy": _degeneracy(answers),
            "ground_state": output.state_json(model, state),
        }
    )


def _print_text(answers: "Exact") -> None:
    from gibbous.ising.describing import marginal_rows, model_row

    model, degeneracy = answers.model, _degeneracy(answers)
    best = {model.objective.name: model.objective.of(answers.ground_energy()), "energy": answers.ground_energy()}
    output.print_rows(
        [
            model_row(model),
            ["Method", f"variable elimination of width {answers.width}, at beta = {answers.beta:g}"],
            [],
            answers.log_z().row("log Z"),
            answers.mean_energy().row("Energy"),
            answers.magnetization().row("Magnetization"),
            *marginal_rows(model, answers.marginals(), output.IN_JSON),
            [],
            ["Ground state", ", ".join(f"{name} {value:.15g}" for name, value in best.items())],
            ["Degeneracy", "more than 2^53" if degeneracy is None else f"{degeneracy:,}"],
        ]
    )


def _degeneracy(answers: "Exact") -> int | None:
    """The number of ground states, or None if it is too large to count or to print."""
    try:
        count = answers.degeneracy()
    except TooLarge:
        return None
    return count if count < _UNPRINTABLE else None

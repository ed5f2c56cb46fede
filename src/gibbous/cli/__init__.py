"""The `gibbous` command. Each command imports the library inside its function, which keeps `--help` quick."""

import typer

from gibbous.cli import capacity, certify, demand, exact, generate, report, resume, run, sample, scan, solve, study
from gibbous.cli.outcomes import guarded

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback()
def _about() -> None:
    """Monte Carlo whose error bars hold.

    Commands exit 0 with an answer, 2 on bad input and 3 on a refusal.
    """


for command in (
    sample.sample,
    scan.scan,
    study.study,
    solve.solve,
    exact.exact,
    certify.certify,
    demand.demand,
    capacity.capacity,
    run.run,
    resume.resume,
    report.report,
):
    app.command()(guarded(command))
app.add_typer(generate.app, name="generate")


def main() -> None:
    """Run the command line."""
    app(prog_name="gibbous")

"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="The model's file.", show_default=False)]
Format = Annotated[
    str | None, Option(help="maxcut, biqmac, qbsolv, coo, dimod, uai or edges. Recognised from the file if left out.")
]
Maximize = Annotated[bool, Option("--maximize", help="Favour high values of the file's objective, not low ones.")]
Beta = Annotated[float, Option(help="Inverse temperature: a state has weight exp(-beta * energy).")]
Seed = Annotated[int | None, Option(help="Makes the result repeatable. A fresh one is drawn and shown if left out.")]
Threads = Annotated[int | None, Option(help="Worker threads; every core if left out. Never changes the result.")]
Precision = Annotated[float, Option(help="Stop when the standard error of every marginal is below this.")]
TimeLimit = Annotated[float | None, Option(help="Seconds; 60 unless --max-sweeps is given.")]
MaxSweeps = Annotated[int | None, Option(help="Stop after this many sweeps. With --seed, it repeats a run exactly.")]
Chains = Annotated[int | None, Option(help="Independent chains or ladders (64), or populations (16).")]
Device = Annotated[str, Option(help="cpu, or cuda for an NVIDIA GPU.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Also write the result as a page with plots.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Out = Annotated[Path | None, Option(metavar="FILE", help="Also save the whole result, for gibbous.load or `report`.")]
Checkpoint = Annotated[
    Path | None, Option(metavar="FILE", help="Keep the run in this file as it goes, for `gibbous resume`.")
]
CheckpointEvery = Annotated[float | None, Option(metavar="SECONDS", help="Between checkpoints; 30 if left out.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")]

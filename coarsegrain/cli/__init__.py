"""The `coarsegrain` command. Each subcommand imports its machinery when it runs, so `--help` is instant."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from coarsegrain._util.errors import CoarsegrainError, InputError
from coarsegrain._util.formatting import printable
from coarsegrain._util.run_log import listener
from coarsegrain._util.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Input = Annotated[Path, typer.Argument(metavar="INPUT", help="A graph, chain or matrix file.")]
ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG.yaml", help="The config to run.")]
Directed = Annotated[
    bool | None, typer.Option("--directed/--undirected", help="Overrule what the file suggests.")
]
Sets = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Set a config key; repeatable.")
]
Output = Annotated[Path | None, typer.Option("-o", "--output", metavar="DIR", help="The folder to write.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"coarsegrain {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Shrink a large sparse graph, Markov chain or matrix to a small one that behaves the same."""


@app.command()
def coarsen(
    path: Input,
    size: Annotated[str | None, typer.Option(metavar="N[,N...]", help="The number of groups.")] = None,
    ratio: Annotated[float | None, typer.Option(metavar="R", help="Groups per node.")] = None,
    tolerance: Annotated[
        float | None, typer.Option(metavar="T", help="The relative error to stay within.")
    ] = None,
    purpose: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="What the small model is for. `inspect` lists those that fit."),
    ] = None,
    directed: Directed = None,
    sets: Sets = None,
    output: Output = None,
) -> None:
    """Reduce a file, with defaults that suit it."""
    sizes = size.strip("[]").split(",") if size and "," in size else size
    flags = {
        "load.path": path,
        "load.directed": directed,
        "purpose": purpose,
        "size": sizes,
        "ratio": ratio,
        "tolerance": tolerance,
    }
    _run(_settings(None, sets, flags | {"output": output}))


@app.command()
def run(config: ConfigFile, sets: Sets = None, output: Output = None) -> None:
    """Run a YAML config."""
    _run(_settings(config, sets, {"output": output}))


@app.command()
def inspect(
    path: Input,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    spectrum: Annotated[bool, typer.Option(help="Find the leading eigenvalues and suggest sizes.")] = True,
    directed: Directed = None,
    sets: Sets = None,
) -> None:
    """Show how a file is understood, the purposes that fit it, its eigenvalues and sizes worth trying."""
    from coarsegrain.cli.inspection import inspection, inspection_text

    config = _settings(None, sets, {"load.path": path, "load.directed": directed}).config(sized=False)
    with _progress():
        facts = inspection(config, spectrum)
    print(json.dumps(facts, indent=1) if as_json else printable(inspection_text(facts)))


@app.command()
def plugins(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A component, stage or provider.")
    ] = None,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print the reference page of the built-ins.")
    ] = False,
) -> None:
    """List every component with its provider and options, or describe one."""
    from coarsegrain.cli import catalogue

    print(catalogue.reference() if markdown else catalogue.described(name) if name else catalogue.overview())


@app.command()
def schema() -> None:
    """Print the JSON Schema of a config, installed plugins included."""
    from coarsegrain.config.schema import json_schema

    print(json.dumps(json_schema(), indent=1))


@app.command()
def new_plugin(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What configs will call it.")],
    kind: Annotated[
        str,
        typer.Option(
            metavar="KIND",
            help="purpose, loader, structure, geometry, distance, eigensolver, partitioner, projector, "
            "reducer, evaluator or backend.",
        ),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="Where to put it.")] = Path(),
) -> None:
    """Write a small plugin package whose tests pass."""
    from coarsegrain.cli import scaffold

    folder = scaffold.new_plugin(name, kind, output)
    print(f"Wrote {folder}. Its README.md says how to install, test and use it.")


def _settings(file: Path | None, sets: list[str] | None, flags: dict[str, Any]) -> Any:
    from coarsegrain._util.memory import require_address_space

    require_address_space()
    from coarsegrain.config.source import Settings, assignments

    given = {key: value for key, value in flags.items() if value is not None}
    return (Settings.read(file) if file else Settings()).overridden(assignments(sets or ()) | given)


def _run(settings: Any) -> None:
    from coarsegrain import pipeline, sweeping

    if settings.values.get("sweep"):
        with _progress():
            rows = sweeping.run_sweep(settings)
        print(printable(sweeping.table_text(rows)))
        if failures := sum(bool(row["failure"]) for row in rows):
            raise CoarsegrainError(f"{failures} of {len(rows)} runs failed; the table says why")
        return
    config = settings.config()
    with _progress():
        result = pipeline.run(config)
    print(result)
    print(f"Wrote    {config.output}" if config.output else "Add -o DIR to save the result.")


@contextmanager
def _progress() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task("starting", total=None)
        token = listener.set(lambda text: display.update(task, description=text))
        try:
            yield
        finally:
            listener.reset(token)


def main() -> None:
    """Exit status: 0 done, 2 bad input or config, 1 anything else."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="coarsegrain")
    except (CoarsegrainError, MemoryError) as fault:
        cause = f"out of memory. {fault}" if isinstance(fault, MemoryError) else str(fault)
        print(f"error: {printable(cause)}", file=sys.stderr)
        sys.exit(2 if isinstance(fault, InputError) else 1)

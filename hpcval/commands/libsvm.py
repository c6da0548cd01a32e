"""Drop-in replacements for LIBSVM's and piSVM's programs. Each command parses its own single-dash flags."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hpcval.commands.options import RunFile, open_plan_and_pool

if TYPE_CHECKING:
    from hpcval.batch.parallel.pool import Pool

app = typer.Typer(help="LIBSVM's and piSVM's command lines.", no_args_is_help=True)

PASS_THROUGH_OPTIONS: dict[str, Any] = {
    "no_args_is_help": True,
    # -h is svm-train's flag for shrinking.
    "context_settings": {"ignore_unknown_options": True, "help_option_names": ["--help"]},
}


def _declare_arguments(path_usage: str) -> Any:
    return typer.Argument(metavar=path_usage, hidden=True)


@contextmanager
def _open_non_resumable_pool(command_name: str) -> Iterator[Pool]:
    """Open the pool of a command that saves no progress. Under MPI, only rank 0 runs the body."""
    from hpcval.batch.parallel.errors import describe_exit
    from hpcval.batch.parallel.launch import open_pool
    from hpcval.engine.errors import Cancelled

    try:
        with open_pool() as pool:
            yield pool
    except Cancelled as cause:
        typer.echo(f"hpcval: stopped. {command_name} saves no progress, so it cannot be resumed", err=True)
        exit_status, _ = describe_exit(cause)
        raise typer.Exit(exit_status) from None


@app.command("train", **PASS_THROUGH_OPTIONS)
def train_command(args: Annotated[list[str], _declare_arguments("TRAINING_FILE [MODEL_FILE]")]) -> None:
    """Train an SVM or cross-validate it, as svm-train and pisvm-train do.

    \b
    -s N         0 C-SVC (default), 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR
    -t N         kernel: 0 linear, 1 polynomial, 2 RBF (default), 3 sigmoid, 4 precomputed
    -d N         the polynomial's degree (3)
    -g X         gamma (1 / the largest feature index)
    -r X         coef0 (0)
    -c X         C (1)
    -n X         nu (0.5)
    -p X         epsilon of epsilon-SVR (0.1)
    -e X         the stopping tolerance (0.001)
    -b 0|1       also fit probability estimates (0)
    -wI X        C-SVC: multiply C by X for the label I
    -v N         print the N-fold cross-validation score, and write no model
    -m MB        the kernel cache of each process (its part of the job's memory)
    -q           quiet
    --threads N  threads per process (all available CPUs)
    -h 0|1, and piSVM's -D, -o N and -q N, are accepted and ignored.
    """
    with _open_non_resumable_pool("train") as pool:
        from hpcval.batch.libsvm.train import run_train

        run_train(args, pool)


@app.command("predict", **PASS_THROUGH_OPTIONS)
def predict_command(
    args: Annotated[list[str], _declare_arguments("TEST_FILE MODEL_FILE OUTPUT_FILE")],
) -> None:
    """Predict with a LIBSVM model, as svm-predict and pisvm-predict do.

    \b
    -b 0|1       also write each class's probability (0)
    -q           quiet
    --threads N  threads per process (all available CPUs)
    """
    with _open_non_resumable_pool("predict") as pool:
        from hpcval.batch.libsvm.predict import run_predict

        run_predict(args, pool)


@app.command("scale", **PASS_THROUGH_OPTIONS)
def scale_command(args: Annotated[list[str], _declare_arguments("DATA_FILE")]) -> None:
    """Print a file with its features scaled, as svm-scale does.

    \b
    -l X         the lower limit (-1)
    -u X         the upper limit (1)
    -y LOW HIGH  scale the labels too
    -s FILE      save the ranges
    -r FILE      restore the ranges, and their limits
    """
    with _open_non_resumable_pool("scale"):
        from hpcval.batch.libsvm.scale import run_scale

        run_scale(args)


@app.command("grid", **PASS_THROUGH_OPTIONS)
def grid_command(args: Annotated[list[str], _declare_arguments("DATASET")]) -> None:
    """Search for C and gamma, as grid.py does. The search is resumable and visible in the TUI.

    \b
    -log2c BEGIN,END,STEP  exponents of C (-5,15,2), or null
    -log2g BEGIN,END,STEP  exponents of gamma (3,-15,-2), or null
    -v N                   folds (5)
    -out FILE              a line for each point (DATASET.out), or null
    -png FILE              the contour plot (DATASET.png)
    -gnuplot null          draw no plot
    -resume [FILE]         also include the points of an earlier output (DATASET.out)
    -svmtrain PATH is accepted and ignored. Other options are those of train.
    """
    from hpcval.batch.parallel.launch import open_pool

    with open_pool() as pool:
        from hpcval.batch.libsvm.grid import run_grid

        run_grid(args, pool)


@app.command("export")
def export_command(
    run_file: RunFile,
    model_file: Annotated[Path | None, typer.Argument(help="By default, RUN.model.")] = None,
    range_file: Annotated[Path | None, typer.Argument(help="By default, in the model's directory.")] = None,
    overwrite: Annotated[bool, typer.Option("--replace", help="Overwrite files that exist.")] = False,
) -> None:
    """Write a run's final SVM as a LIBSVM model, and its scaling as a range file."""
    from hpcval.batch.libsvm.export import export_model

    with open_plan_and_pool(run_file, None, None) as (plan, pool):
        print(*export_model(plan, pool, model_file, range_file, overwrite), sep="\n")

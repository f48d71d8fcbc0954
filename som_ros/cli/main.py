"""The `som` command: its subcommands, and one line on standard error for whatever goes wrong."""

from __future__ import annotations

import io
import signal
import sys
from collections.abc import Sequence

import typer

from som_ros.cli import (
    bench,
    calibrate,
    convert,
    coverage,
    dataset,
    demo,
    doctor,
    evaluate,
    export,
    info,
    migrate,
    replay,
    run,
    simulate,
    train,
)
from som_ros.cli.compile import compile_kernels
from som_ros.core.errors import SomError
from som_ros.core.waiting import status_line

_PROVIDERS = {
    **dict.fromkeys(("torch", "torchvision", "ultralytics", "onnx", "safetensors"), "the `train` extra"),
    **dict.fromkeys(("transformers", "huggingface_hub", "timm"), "the `train` extra"),
    **dict.fromkeys(("sionna", "mitsuba", "drjit", "sumo"), "the `sim` extra"),
    "numba": "the base install's dependencies",
    "shapely": "the `sim` or `import` extra",
    **dict.fromkeys(("open3d", "h5py"), "the `import` extra"),
    "distributed": "the `cluster` extra",
    **dict.fromkeys(("rclpy", "rcl_interfaces"), "ROS 2: source a distribution, or use scripts/with-env"),
}

app = typer.Typer(
    help="Millimetre-wave beams and channels from cameras, depth, CSI and LiDAR.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("demo")(demo.demo)
app.add_typer(run.app, name="run")
app.command("replay")(replay.replay)
app.command("eval")(evaluate.evaluate)
app.add_typer(simulate.app, name="simulate")
app.add_typer(convert.app, name="convert")
app.command("info")(info.info)
app.command("calibrate")(calibrate.calibrate)
app.command("coverage")(coverage.coverage)
app.command("train")(train.train)
app.command("dataset")(dataset.dataset)
app.command("migrate")(migrate.migrate)
app.command("export")(export.export)
app.command("bench")(bench.bench)
app.command("compile")(compile_kernels)
app.command("doctor")(doctor.doctor)


def main(arguments: Sequence[str] | None = None) -> int:
    # So that a kill, too, unwinds and leaves nothing half-written.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may have letters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    given = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with status_line(" ".join(["som", *given[:1]])) as end_of_waiting:
            return int(
                app(given or ["--help"], prog_name="som", standalone_mode=False, obj=end_of_waiting) or 0
            )
    except typer.Abort:
        return 130
    except typer.TyperException as error:
        return _fail(error.format_message(), 2)
    except SomError as error:
        return _fail(str(error), 1)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except ModuleNotFoundError as error:
        if (package := (error.name or "").partition(".")[0]) not in _PROVIDERS:
            raise
        return _fail(
            f"{package} is not installed; this command needs {_PROVIDERS[package]} (see `som doctor`)", 1
        )


def _fail(message: str, status: int) -> int:
    print("som:", *message.split(), file=sys.stderr)
    return status

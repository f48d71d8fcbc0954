"""The side of each check that loads other people's code. A probe describes what it found, or raises."""

from __future__ import annotations

import ctypes
import ctypes.util
import json
import os
from importlib import import_module, metadata
from typing import Any

from som_ros.core.files import MESSAGES


class Outdated(Exception):
    """It loads, but is not the version that is needed."""


def answer(probe: str, questions: list[list[str]]) -> None:
    """Print a status and detail for each list of arguments. What a library prints goes to standard error."""
    with os.fdopen(os.dup(1), "w") as out:
        os.dup2(2, 1)
        json.dump([_outcome(probe, arguments) for arguments in questions], out)


def _outcome(probe: str, arguments: list[str]) -> tuple[str, str]:
    try:
        return "ok", globals()[probe](*arguments)
    except Outdated as error:
        return "outdated", str(error)
    except Exception as error:
        absent = isinstance(error, ModuleNotFoundError) and f"{arguments[0]}.".startswith(f"{error.name}.")
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        return ("missing", "not found") if absent else ("broken", reason)


def version(module: str, distribution: str) -> str:
    """The module's own word comes first: a Jetson's OpenCV and ONNX Runtime go by other names."""
    loaded = import_module(module), import_module(module.partition(".")[0])
    stated = [str(each.__version__) for each in loaded if hasattr(each, "__version__")]
    # SUMO says 0.0.0, as it looks itself up by the wrong name.
    return stated[0] if stated and stated[0] != "0.0.0" else metadata.version(distribution)


def imports(module: str) -> str:
    import_module(module)
    return ""


def providers(module: str) -> str:
    return ", ".join(import_module(module).get_available_providers())


def llvm(library: str) -> str:
    path = os.environ.get("DRJIT_LIBLLVM_PATH") or ctypes.util.find_library(library)
    if not path:
        raise ModuleNotFoundError(name=library)
    parts = [ctypes.c_uint() for _ in range(3)]
    if get_version := getattr(ctypes.CDLL(path), "LLVMGetVersion", None):  # From LLVM 16 on.
        get_version(*map(ctypes.byref, parts))
    if parts[0].value < 19:
        raise Outdated(f"{path} is older than LLVM 19")
    return ".".join(str(part.value) for part in parts)


def kernels(module: str) -> str:
    """Loads them all, and stops at the first that would have to be compiled."""
    event = import_module("numba.core.event")

    class Refusal(event.Listener):  # type: ignore[name-defined,misc]
        def on_start(self, _: Any) -> None:
            raise Outdated("not compiled for this version and processor, so a start will take minutes")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Refusal()):
        import_module(module).warm_up()
    return "compiled"


def middleware(module: str) -> str:
    """It loads the middleware's library, and starts no participant."""
    return str(import_module(module).get_rmw_implementation_identifier())


def profile_variable(module: str) -> str:
    return str(import_module(module).profile_variable())


def messages(module: str) -> str:
    """The generated classes must be those of the .msg files that this copy of the package carries."""
    built, files = import_module(module), sorted(MESSAGES.glob("*.msg"))
    parse = import_module("rosidl_adapter.parser").parse_message_file
    stale = [
        file.stem for file in files if not _matches(getattr(built, file.stem, None), parse("som_ros", file))
    ]
    if stale:
        raise Outdated(f"built from other definitions of {', '.join(stale)}")
    for file in files:
        import_module("rclpy.type_support").check_for_type_support(getattr(built, file.stem))
    return f"{len(files)} types, built and current"


def _matches(built: Any, definition: Any) -> bool:
    idl_type = import_module("rosidl_adapter.msg").get_idl_type
    fields = [(field.name, idl_type(field.type).replace("::msg::", "/")) for field in definition.fields]
    return (
        built is not None
        and list(built.get_fields_and_field_types().items()) == fields
        and all(getattr(built, constant.name, None) == constant.value for constant in definition.constants)
    )

"""`som doctor`."""

import json
import sys
from dataclasses import asdict

from typer import Exit

from som_ros import __version__
from som_ros.cli.options import AsJson
from som_ros.cli.tables import print_table


def doctor(as_json: AsJson = False) -> None:
    """Say what is installed, what is missing, and the command that fixes it.

    It imports the packages in other processes, so it needs only typer. It also checks the bundled data,
    the kernels, LLVM, ONNX Runtime's providers, ROS and the built messages, the room in /dev/shm, and the DDS
    settings. The status is 1 only if the base install is broken. The JSON has `ok` and a list `checks`, each
    with `part`, `name`, `status`, `detail` and `remedy`.
    """
    from som_ros.cli.checkup.checks import check_all

    findings = check_all()
    works = all(finding.status == "ok" for finding in findings if finding.part == "base")
    if as_json:
        about = {"ok": works, "version": __version__, "python": sys.executable}
        print(json.dumps({**about, "checks": [asdict(finding) for finding in findings]}, indent=2))
    else:
        print(f"som_ros {__version__}, Python {sys.version.split()[0]} at {sys.executable}\n")
        print_table([[f.part, f.name, f.status, f.detail] for f in findings], text_columns=4)
        remedies: dict[str, list[str]] = {}
        for finding in findings:
            if finding.remedy:
                remedies.setdefault(finding.remedy, []).append(finding.name)
        for remedy, names in remedies.items():
            print(f"\nFor {', '.join(names)}:\n  {remedy}")
        print("\nThe base install works." if works else "\nThe base install is broken.")
    if not works:
        raise Exit(1)

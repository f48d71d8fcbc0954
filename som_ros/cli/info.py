"""`som info`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument

from som_ros.cli.options import AsJson, OtherSite
from som_ros.cli.tables import print_table

_COLUMNS = {
    "count": ("count", "{}", 1),
    "rate_hz": ("Hz", "{:.1f}", 1),
    "gaps": ("gaps", "{}", 1),
    "longest_gap_s": ("longest ms", "{:.0f}", 1000),
    "latency_s": ("latency ms", "{:.0f}", 1000),
    "skew_s": ("skew ms", "{:.0f}", 1000),
}


def info(
    bag: Annotated[Path, Argument(help="Any ROS 1 or ROS 2 bag.")],
    site: OtherSite = None,
    as_json: AsJson = False,
) -> None:
    """Show a bag's topics, rates, gaps and skew, and which pipelines it can feed."""
    from som_ros.recording.contents import describe

    found = describe(bag, site)
    if as_json:
        print(json.dumps(found, indent=2))
        return
    print(
        f"{bag}: {found['duration_s']:.1f} s, "
        + (f"site {found['site']}\n" if found["site"] else "no site file\n")
    )
    rows = [["topic", "type", *(title for title, _, _ in _COLUMNS.values())]]
    for topic, row in found["topics"].items():
        cells = (
            "-" if row.get(key) is None else form.format(scale * row[key])
            for key, (_, form, scale) in _COLUMNS.items()
        )
        rows.append([topic, row["type"].replace("/msg/", "/"), *cells])
    print_table(rows, text_columns=2)
    lines = [f"Skew is from the stamps on {found['skew_from']}."] if found["skew_from"] else []
    lines += [f"Damaged: {damage}." for damage in found["damage"]]
    for name, source in found["feeds"].items():
        scored = "; `som eval` can score it" if name in found["scores"] else ""
        lines.append(f"Feeds the {name} pipeline {source}{scored}.")
    print("", *lines, *([] if found["feeds"] else ["Feeds no pipeline."]), sep="\n")

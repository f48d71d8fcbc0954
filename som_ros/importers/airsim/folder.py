"""A recorder's folder: its log, its images, and any clouds that a script saved with them."""

from __future__ import annotations

from pathlib import Path

from som_ros.core.errors import SomError
from som_ros.core.files import natural_order
from som_ros.importers.airsim import image_files
from som_ros.importers.airsim.log import read_log
from som_ros.importers.airsim.options import Options
from som_ros.importers.airsim.recording import Recording
from som_ros.importers.airsim.scan_files import is_scan_file, scan_captures
from som_ros.importers.airsim.settings import find_rig
from som_ros.importers.summary import Summary

LOG = "airsim_rec.txt"


def read_folder(source: Path, options: Options, summary: Summary) -> Recording:
    """`source` is the folder, its log under any name, or one image or cloud."""
    folder = source if source.is_dir() else source.parent
    is_log = source.is_file() and source.suffix.lower() in (".txt", ".tsv", ".csv")
    files = _files_in(folder) if is_log or source.is_dir() else [source]
    logs = [source] if is_log else [file for file in files if file.name.lower() == LOG]
    if len(logs) > 1:
        raise SomError(f"{source} holds {len(logs)} recordings; convert one, such as {logs[0].parent}")
    if logs and logs[0].parent != folder:
        return read_folder(logs[0], options, summary)
    # What lies under another log, or is InSite's, is not part of this recording.
    foreign = {file.parent for file in files if file.name.lower() == LOG} | {options.insite or folder}
    root = folder.resolve()
    foreign = {path.resolve() for path in foreign} - {root, *root.parents}
    files = [f for f in files if f not in logs and foreign.isdisjoint((root / f.relative_to(folder)).parents)]

    recording = Recording(find_rig(folder, options.settings, summary))
    images = [file for file in files if file.suffix.lower() in image_files.SUFFIXES]
    scans = [file for file in (_files_in(options.lidar) if options.lidar else files) if is_scan_file(file)]
    if options.lidar and not scans:
        raise SomError(f"{options.lidar} holds no cloud files")
    if not (logs or images or scans):
        has_paths = any(file.suffix == ".p2m" for file in files)
        hint = "; Wireless InSite's output goes with --insite" if has_paths else ""
        raise SomError(f"{source} holds no {LOG}, images, clouds or bag{hint}")
    if logs:
        listed = read_log(logs[0], recording, summary)
    else:
        listed = list(image_files.unlisted_images(images, recording.rig, summary))
    captures = list(scan_captures(scans, options.lidar or folder, recording, summary))
    captures += image_files.image_captures(listed, images, recording, options.depth, summary)
    captures.sort(key=lambda capture: capture[:2])
    recording.captures = lambda: captures
    for capture in captures:
        recording.stamps_ns[capture.stream].append(capture.stamp_ns)
    known = {*images, *scans, folder / "settings.json", options.settings, options.table}
    for file in files:
        summary.skipped("other files", file.name, file not in known)
    return recording


def _files_in(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if "/." not in f"/{path.relative_to(folder).as_posix()}")
    return sorted(filter(Path.is_file, found), key=natural_order)

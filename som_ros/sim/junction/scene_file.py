"""Mitsuba's XML scenes, as Sionna RT loads them.

Mitsuba would load any plugin that a file names, and plugins are programs. So it only parses the file here,
and is then asked for the meshes one at a time.
"""

from __future__ import annotations

import re
import xml.etree.ElementTree as ET
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import (
    MAX_MESH_BYTES,
    MAX_SCENE_OFFSET,
    MAX_SCENE_SHAPES,
    MAX_SCENE_TRIANGLES,
    MAX_XML_BYTES,
    check_count,
)
from som_ros.sim.backend import mi, rt

_PLY_HEADER = 1 << 16  # bytes
_MESH_FILES, _PRIMITIVES = ("ply", "obj"), ("cube", "rectangle")


class Material(NamedTuple):
    name: str  # The ITU's, unless it has constants of its own.
    constants: tuple[float, float, float] | None = None  # permittivity, conductivity in S/m, scattering


class Shape(NamedTuple):
    material: Material
    vertices: Array  # (v, 3) m, z up
    faces: Array  # (f, 3)


def read_scene(scene: str) -> list[Shape]:
    """`scene` is a path, or the name of one of Sionna RT's own."""
    path = _find(scene)
    state = _parse(path)
    nodes = [node.props for node in state.nodes if node.type == mi.ObjectType.Shape]
    nodes = [shape for shape in nodes if shape.plugin_name() != "merge"]
    check_count(len(nodes), MAX_SCENE_SHAPES, f"shapes in {path}")
    sources = [_source(path, shape) for shape in nodes]
    files = [Path(source["filename"]) for source in sources if "filename" in source]
    check_count(sum(file.stat().st_size for file in files), MAX_MESH_BYTES, f"bytes in the meshes of {path}")
    shapes, count = [], 0
    for node, source in zip(nodes, sources, strict=True):
        shapes.append(Shape(_material(path, state, node), *_load(path, source)))
        check_count(count := count + len(shapes[-1].faces), MAX_SCENE_TRIANGLES, f"triangles in {path}")
    if not count:
        raise SomError(f"{path} has no shapes")
    return shapes


def _find(scene: str) -> Path:
    bundled = {file.stem: file for file in Path(rt.scene.munich).parents[1].glob("*/*.xml")}
    if (path := Path(scene)).is_file():
        return path
    if scene not in bundled:
        raise SomError(
            f"{scene} is neither a scene's XML file nor one of Sionna RT's scenes,"
            " such as etoile, florence, munich or san_francisco"
        )
    return bundled[scene]


def _parse(path: Path) -> Any:
    check_count(path.stat().st_size, MAX_XML_BYTES, f"bytes in {path}")
    try:
        root = ET.parse(path).getroot()
        # Mitsuba acts on these while it parses, and <path> also changes where it looks for plugins.
        for tag in "include", "path":
            if root.find(f".//{tag}") is not None or root.tag == tag:
                raise SomError(f"{path} uses <{tag}>; put all shapes in one file, with their meshes' paths")
        text = rt.scene_utils.process_xml(ET.tostring(root, "unicode"), merge_shapes=False)
        config = mi.parser.ParserConfig(mi.variant())
        state = mi.parser.parse_string(config, text)
        mi.parser.transform_upgrade(config, state)
        mi.parser.transform_resolve(config, state)
    except (ET.ParseError, ValueError, LookupError, RuntimeError) as error:
        raise SomError(f"{path} is not a scene that Sionna RT loads: {_one_line(error)}") from None
    return state


def _source(path: Path, shape: Any) -> dict[str, Any]:
    """All that Mitsuba is told of a shape."""
    kind = shape.plugin_name()
    if kind not in _MESH_FILES + _PRIMITIVES:
        raise SomError(f"{path} has a shape of type {kind}, not {', '.join(_MESH_FILES + _PRIMITIVES)}")
    source = {"type": kind, **({"to_world": shape["to_world"]} if "to_world" in shape else {})}
    if kind in _PRIMITIVES:
        return source
    if "filename" not in shape:
        raise SomError(f"{path} has a shape of type {kind} with no filename")
    if not (file := path.parent / str(shape["filename"]).replace("\\", "/")).is_file():
        raise SomError(f"{path} needs the mesh {file}, which is missing")
    if kind == "ply":
        _check_ply(file)
    return {**source, "filename": str(file.resolve()), "face_normals": True}


def _check_ply(file: Path) -> None:
    """Mitsuba allocates what the header asks for. A vertex or a face takes four bytes at the least."""
    with file.open("rb") as stream:
        header, end, _ = stream.read(_PLY_HEADER).partition(b"end_header")
    if not end:
        raise SomError(f"{file} has no PLY header")
    counts = re.findall(rb"\belement\s+\S+\s+(\S+)", header)
    if not all(count.isdigit() for count in counts) or 4 * sum(map(float, counts)) > file.stat().st_size:
        raise SomError(f"{file} is shorter than its header says")


def _load(path: Path, source: dict[str, Any]) -> tuple[Array, Array]:
    name = source.get("filename", f"a {source['type']} of {path}")
    try:
        mesh = mi.load_dict(source)
    except (RuntimeError, UnicodeDecodeError) as error:  # Mitsuba quotes the bytes that it cannot parse.
        raise SomError(f"{name} cannot be read: {_one_line(error)}") from None
    vertices = np.array(mesh.vertex_positions_buffer(), float).reshape(-1, 3)
    faces = np.array(mesh.faces_buffer(), int).reshape(-1, 3)
    if (faces >= len(vertices)).any():
        raise SomError(f"{name} has a face with a vertex that it lacks")
    if not (np.abs(vertices) <= MAX_SCENE_OFFSET).all():
        raise SomError(f"{name} has a vertex that is not within {MAX_SCENE_OFFSET / 1000:g} km of the origin")
    return vertices, faces


def _material(path: Path, state: Any, shape: Any) -> Material:
    references = [value for _, value in shape.items() if isinstance(value, mi.Properties.ResolvedReference)]
    children = [state.nodes[reference.index()] for reference in references]
    found = [child.props for child in children if child.type == mi.ObjectType.BSDF]
    if not found:
        raise SomError(f"{path}: the shape {shape.id() or shape.plugin_name()} has no material")
    bsdf = found[0]
    if bsdf.plugin_name() == "itu-radio-material":
        if (name := bsdf.get("type", "")) not in rt.radio_materials.itu.ITU_MATERIALS_PROPERTIES:
            raise SomError(f"{path}: the material {bsdf.id()} has the type {name!r}, which the ITU lacks")
        return Material(name)
    if bsdf.plugin_name() != "radio-material":
        raise SomError(f"{path}: {bsdf.id()} is no radio material; give it an id such as mat-itu_concrete")
    # With Sionna RT's defaults.
    defaults = {"relative_permittivity": 1.0, "conductivity": 0.0, "scattering_coefficient": 0.0}
    permittivity, conductivity, scattering = values = [bsdf.get(*item) for item in defaults.items()]
    is_numeric = all(isinstance(value, int | float) for value in values)
    if not (
        is_numeric and 1 <= permittivity < np.inf and 0 <= conductivity < np.inf and 0 <= scattering <= 1
    ):
        raise SomError(
            f"{path}: the material {bsdf.id()} needs a relative_permittivity of 1 or more,"
            " a conductivity of 0 or more and a scattering_coefficient of 0 to 1"
        )
    return Material(bsdf.id(), (permittivity, conductivity, scattering))


def _one_line(error: Exception) -> str:
    """Without the places in Mitsuba's own source."""
    return " ".join(re.sub(r"\[[\w.:]+\]|\u200b", "", str(error)).split())[:300]

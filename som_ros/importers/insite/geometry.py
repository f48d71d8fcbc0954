"""A project's terrain, buildings, objects and foliage, placed as InSite places them.

Every active feature is read: terrain, cities, objects and foliage. Its file is looked for beside the `.setup`
too, whatever its path and case. Faces may be concave, and stop a LiDAR's ray from either side. So do those of
foliage and glass, and those outside the study area's boundary.

A feature or set is measured from its own longitude and latitude, and must be cartesian. Where its heights are
from the `terrain`, a structure stands on the lowest ground under its corners, and an antenna on the ground
under itself.

The geometry is then checked against up to 200 links of each result file. The summary says how many are in
sight or not as InSite has them, and how many reflections lie on a face. Under 75% of either, out of 20 or
more, is refused. Links that disagree are kept, as are receivers inside buildings that have paths.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_INSITE_CORNERS, MAX_INSITE_GEOMETRY_BYTES, check_count
from som_ros.importers.insite.keywords import Block, read_blocks
from som_ros.importers.insite.meshes import NO_TRIANGLES, Mesh, triangulate
from som_ros.importers.insite.study import Study
from som_ros.importers.summary import Summary

_NEAR_END = 0.05  # m from an antenna, within which a surface is what it is mounted on


class Geometry:
    def __init__(self, study: Study, summary: Summary) -> None:
        self._study, self._summary = study, summary
        files = {}
        for feature in study.setup.each("feature"):
            summary.skipped("inactive features", feature.values.get("filename", ""), not feature.is_active)
            if feature.is_active:
                files[study.named_file(feature)] = "terrain" in feature.values
        check_count(
            sum(file.stat().st_size for file in files),
            MAX_INSITE_GEOMETRY_BYTES,
            f"bytes in {study.path}'s features",
        )
        features = {read_blocks(file, MAX_INSITE_CORNERS): is_terrain for file, is_terrain in files.items()}
        self._terrain: Mesh | None = None
        ground = np.concatenate([NO_TRIANGLES, *(self._placed(f) for f in features if features[f])])
        self._terrain = Mesh(ground) if len(ground) else None
        triangles = np.concatenate([ground, *(self._placed(f) for f in features if not features[f])])
        if not len(triangles):
            raise SomError(f"{study.path} has no active feature with a face, so a LiDAR would see nothing")
        self.mesh = Mesh(triangles)
        summary.found(f"{len(triangles)} triangles in {', '.join(file.name for file in files)}")

    def ground(self, points: Array, reference: Block) -> Array:
        """(n,): the level that the heights of (n, 3) points start from, by the reference that they have."""
        if "terrain" in reference.values and self._terrain:
            return self._terrain.heights(points)
        return np.zeros(len(points))

    def is_clear(self, start: Array, ends: Sequence[Array]) -> Array:
        """(n,): whether no surface lies between a point and each of n others."""
        legs = np.reshape(ends, (-1, 3)) - start
        lengths = np.linalg.norm(legs, axis=1)
        directions = legs / lengths[:, None]
        return np.asarray(
            self.mesh.ranges(start + _NEAR_END * directions, directions) > lengths - 2 * _NEAR_END
        )

    def _placed(self, file: Block) -> Array:
        feature = file.blocks[0]
        if feature.kind == "foliage":
            self._summary.assumed("that foliage stops a LiDAR's rays at its faces")
        structures = [
            [face.vertices for face in block.within("face")] for block in feature.within("structure")
        ]
        if sum(map(len, structures)) < sum(1 for _ in file.within("face")):
            raise feature.error("has faces that belong to none of its structures")
        structures = [faces for faces in structures if any(map(len, faces))]
        if not structures:
            return NO_TRIANGLES
        reference = feature.need("reference")
        offset, corners = self._study.offset(reference), [np.concatenate(faces) for faces in structures]
        levels = self.ground(np.concatenate(corners) + offset, reference)
        # InSite stands each structure, with all its parts, on the lowest ground under its corners.
        lifts = np.minimum.reduceat(levels, np.cumsum([0, *map(len, corners[:-1])]))
        shifts = offset + np.outer(lifts, [0, 0, 1])
        return triangulate(
            face + shift for faces, shift in zip(structures, shifts, strict=True) for face in faces
        )

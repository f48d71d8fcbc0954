"""One set of meshes, which both the radio's and the sensors' rays are cast on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.sim.backend import dr, mi, rt
from som_ros.sim.junction.plan import Scenery
from som_ros.sim.materials import FaceMaterials, material
from som_ros.sim.meshes import Mesh, join
from som_ros.sim.vehicles import Vehicle


class Hits(NamedTuple):
    """What each ray met. One that met nothing has an infinite distance and no other meaning."""

    distances: Array
    faces: Array  # index into the world's per-face arrays
    normals: Array
    vehicles: Array  # index, or -1


class World:
    """Scenery and vehicles. Its per-face arrays cover the scenery and then every vehicle, present or not.

    Sionna gets one mesh of what is present. With `separate` it gets an object for each material and
    each vehicle, as its users would make them, and every vehicle must then be present.
    """

    def __init__(
        self, scenery: Scenery, vehicles: Sequence[Vehicle], carrier: float, *, separate: bool = False
    ) -> None:
        self.town, self.vehicles, self._separate = scenery, vehicles, separate
        parts = [*scenery.meshes.values(), *(vehicle.mesh for vehicle in vehicles)]
        self._materials = [*scenery.meshes, *(vehicle.material for vehicle in vehicles)]
        self._static = static = len(scenery.meshes)
        self.mesh = join(parts)  # Each vehicle is in its own frame.
        self.colours, self.finishes = self.mesh.colours.astype(np.float32), self.mesh.finishes
        self._part = np.repeat(np.arange(len(parts)), [len(part.faces) for part in parts])
        self.face_vehicles = np.maximum(self._part - static, -1)
        self._first_vertex = np.cumsum([0] + [len(part.vertices) for part in parts])
        self.vertices = self.mesh.vertices.astype(float)  # As last placed.
        self.present = np.arange(len(self._part))  # The faces that Sionna has, in its order.

        table = self._table(carrier)
        if separate:
            made = {name: rt.RadioMaterial(f"mat-{name}", **table[name]._asdict()) for name in sorted(table)}
            names = [
                *(f"static-{name}" for name in scenery.meshes),
                *map("vehicle{}".format, range(len(vehicles))),
            ]
            objects = list(map(_scene_object, names, parts, map(made.get, self._materials)))
        else:
            # A junction makes many small casts, between which more threads would only spin.
            dr.set_thread_count(1)
            self._faces = FaceMaterials()
            objects = [_scene_object("world", self.mesh, self._faces)]
        self.scene = rt.load_scene()
        self.scene.edit(add=objects)
        self.scene.frequency = self._carrier = carrier
        ids = np.array([item.object_id for item in objects])
        self._first_face = np.zeros(ids.max() + 1, int)
        self._first_face[ids] = np.searchsorted(self._part, np.arange(len(ids)))
        if not separate:
            self.place([None] * len(vehicles))

    def _table(self, carrier: float) -> dict[str, Any]:
        custom = getattr(self.town, "materials", {})
        return {name: material(name, carrier, custom) for name in dict.fromkeys(self._materials)}

    def tune(self, carrier: float) -> None:
        """Give the scene and its one mesh's materials a frequency."""
        table = self._table(carrier)
        self._faces.assign(np.array([table[name] for name in self._materials])[self._part[self.present]])
        self.scene.frequency = self._carrier = carrier

    def place(self, poses: Sequence[Pose | None]) -> None:
        """Move all vehicles in one update. One whose pose is None is absent."""
        parameters, starts = self.scene.mi_scene_params, self._first_vertex[self._static :]
        for index, (vehicle, pose) in enumerate(zip(self.vehicles, poses, strict=True)):
            if pose is not None:
                self.vertices[starts[index] : starts[index + 1]] = placed = pose.apply(vehicle.mesh.vertices)
                if self._separate:
                    parameters[f"vehicle{index}.vertex_positions"] = _flat(placed)
        if not self._separate:
            is_present = np.array([*(pose is not None for pose in poses), True])
            self.present = np.flatnonzero(is_present[self.face_vehicles])
            parameters["world.vertex_positions"] = _flat(self.vertices)
            parameters["world.faces"] = mi.UInt32(self.mesh.faces[self.present].astype(np.uint32).ravel())
            self.tune(self._carrier)
        parameters.update()

    def cast(self, origins: Array, directions: Array) -> Hits:
        """Cast (n, 3) unit rays from one point, or each from its own."""
        hit = self.scene.mi_scene.ray_intersect(_rays(np.atleast_2d(origins), directions))
        shape = dr.reinterpret_array(mi.UInt32, hit.shape)
        dr.eval(shape, hit.t, hit.prim_index, hit.n)
        ids = shape.numpy()
        faces = self.present[np.where(ids > 0, self._first_face[ids] + hit.prim_index.numpy(), 0)]
        return Hits(hit.t.numpy(), faces, hit.n.numpy().T, np.where(ids > 0, self.face_vehicles[faces], -1))

    def is_cut(self, starts: Array, ends: Array) -> Array:
        """Whether anything lies between each two of (n, 3) points."""
        rays = _rays(starts, ends - starts)
        rays.maxt = mi.Float(1)
        return np.asarray(self.scene.mi_scene.ray_test(rays).numpy())

    def is_shaded(self, points: Array, sun: Array) -> Array:
        return np.asarray(self.scene.mi_scene.ray_test(_rays(points, sun[None])).numpy())


def _rays(origins: Array, directions: Array) -> Any:
    origin, direction = (np.ascontiguousarray(v.T, np.float32) for v in (origins, directions))
    rays = mi.Ray3f(mi.Point3f(origin), mi.Vector3f(direction))
    dr.make_opaque(rays)  # Or each new origin is compiled into a kernel of its own.
    return rays


def _flat(vertices: Array) -> Any:
    return mi.Float(vertices.astype(np.float32).ravel())


def _scene_object(name: str, mesh: Mesh, material: Any) -> Any:
    properties = mi.Properties()
    properties["face_normals"] = True
    shape = mi.Mesh(name, len(mesh.vertices), len(mesh.faces), props=properties)
    parameters = mi.traverse(shape)
    parameters["vertex_positions"] = _flat(mesh.vertices)
    parameters["faces"] = mi.UInt32(mesh.faces.astype(np.uint32).ravel())
    parameters.update()
    return rt.SceneObject(mi_mesh=shape, name=name, radio_material=material)

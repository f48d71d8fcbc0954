"""One set of meshes, which both the radio's and the sensors' rays are cast on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.sim.backend import dr, mi, rt
from som_ros.sim.meshes import Mesh
from som_ros.sim.town import Town
from som_ros.sim.vehicles import Vehicle

# ITU-R P.2040 material, and the share of the reflected amplitude that is scattered diffusely.
_MATERIALS = {
    "ground": ("asphalt_concrete", 0.2),
    "concrete": ("concrete", 0.3),
    "brick": ("brick", 0.4),
    "marble": ("marble", 0.15),
    "glass": ("glass", 0.1),
    "wood": ("wood", 0.3),
    "metal": ("metal", 0.15),
}


class Hits(NamedTuple):
    """What each ray met. One that met nothing has an infinite distance and no other meaning."""

    distances: Array
    faces: Array  # index into the world's per-face arrays
    normals: Array
    vehicles: Array  # index, or -1


class World:
    def __init__(self, town: Town, vehicles: Sequence[Vehicle], carrier: float) -> None:
        self.town, self.vehicles = town, vehicles
        materials = {name: _material(name) for name in sorted({"metal", *town.meshes})}
        parts = [(f"static-{name}", mesh, materials[name]) for name, mesh in town.meshes.items()]
        parts += [(f"vehicle{i}", v.mesh, materials["metal"]) for i, v in enumerate(vehicles)]
        objects = [_scene_object(*part) for part in parts]
        self.scene = rt.load_scene()
        self.scene.edit(add=objects)
        self.scene.frequency = carrier

        meshes = [mesh for _, mesh, _ in parts]
        self.colours = np.concatenate([mesh.colours for mesh in meshes]).astype(np.float32)
        self.finishes = np.concatenate([mesh.finishes for mesh in meshes])
        ids = np.array([item.object_id for item in objects])
        self._first_face = np.zeros(ids.max() + 1, int)
        self._first_face[ids] = np.cumsum([0] + [len(mesh.faces) for mesh in meshes[:-1]])
        self._vehicle = np.full(ids.max() + 1, -1)
        self._vehicle[ids[len(town.meshes) :]] = np.arange(len(vehicles))

    def place(self, poses: Sequence[Pose]) -> None:
        """Move all vehicles in one update, which is much faster than through their positions."""
        parameters = self.scene.mi_scene_params
        for index, (vehicle, pose) in enumerate(zip(self.vehicles, poses, strict=True)):
            vertices = pose.apply(vehicle.mesh.vertices).astype(np.float32)
            parameters[f"vehicle{index}.vertex_positions"] = mi.Float(vertices.ravel())
        parameters.update()

    def vehicle_of(self, object_ids: Array) -> Array:
        """The vehicle's index for each of Sionna's object ids, or -1."""
        return np.asarray(self._vehicle[np.where(object_ids < len(self._vehicle), object_ids, 0)])

    def cast(self, origin: Array, directions: Array) -> Hits:
        """Cast (n, 3) unit rays from one point."""
        hit = self.scene.mi_scene.ray_intersect(_rays(origin[None], directions))
        shape = dr.reinterpret_array(mi.UInt32, hit.shape)
        dr.eval(shape, hit.t, hit.prim_index, hit.n)
        ids = shape.numpy()
        faces = np.where(ids > 0, self._first_face[ids] + hit.prim_index.numpy(), 0)
        return Hits(hit.t.numpy(), faces, hit.n.numpy().T, self._vehicle[ids])

    def is_shaded(self, points: Array, sun: Array) -> Array:
        return np.asarray(self.scene.mi_scene.ray_test(_rays(points, sun[None])).numpy())


def _rays(origins: Array, directions: Array) -> Any:
    origin, direction = (np.ascontiguousarray(v.T, np.float32) for v in (origins, directions))
    rays = mi.Ray3f(mi.Point3f(origin), mi.Vector3f(direction))
    dr.make_opaque(rays)  # Or each new origin is compiled into a kernel of its own.
    return rays


def _material(name: str) -> Any:
    if name == "foliage":  # The ITU lists none: a weak reflector that mostly scatters.
        return rt.RadioMaterial(
            "mat-foliage", 1.0, relative_permittivity=1.5, conductivity=0.1, scattering_coefficient=0.9
        )
    itu, scattering = _MATERIALS[name]
    return rt.ITURadioMaterial(f"mat-{name}", itu, thickness=0.3, scattering_coefficient=scattering)


def _scene_object(name: str, mesh: Mesh, material: Any) -> Any:
    properties = mi.Properties()
    properties["face_normals"] = True
    shape = mi.Mesh(name, len(mesh.vertices), len(mesh.faces), props=properties)
    parameters = mi.traverse(shape)
    parameters["vertex_positions"] = mi.Float(mesh.vertices.astype(np.float32).ravel())
    parameters["faces"] = mi.UInt32(mesh.faces.astype(np.uint32).ravel())
    parameters.update()
    return rt.SceneObject(mi_mesh=shape, name=name, radio_material=material)

"""Rigid-body simulation of dropped objects, with MuJoCo.

Lengths are in meters. Gravity points toward -y and the floor is at y = 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import mujoco
import numpy as np

_TIME_STEP_SECONDS = 0.005
# Speed in m/s of a body's farthest point, below which the body is at rest.
_REST_SPEED = 0.01
_SUPPORT_THICKNESS = 0.03


@dataclass(frozen=True, eq=False)
class RigidBody:
    """A movable body that collides as the convex hull of its points.

    Args:
        points: Points in the local frame, of shape (N, 3).
        rotation: Local-to-world rotation of shape (3, 3).
        position: World position of the local origin, of shape (3,).
        center_of_mass: In the local frame. By default it is low above the
            local origin, which keeps tall objects, such as vases, upright.
    """

    points: np.ndarray
    rotation: np.ndarray
    position: np.ndarray
    center_of_mass: np.ndarray | None = None

    def get_world_points(self) -> np.ndarray:
        """Return ``points`` in the world frame, of shape (N, 3)."""
        return self.points @ self.rotation.T + self.position


@dataclass(frozen=True, eq=False)
class StaticSupport:
    """A fixed horizontal rectangle on which bodies can rest.

    Args:
        width: Size along the local x axis.
        depth: Size along the local z axis.
        rotation: Local-to-world rotation about the y axis, of shape (3, 3).
        center: World position of the center of the top face, of shape (3,).
    """

    width: float
    depth: float
    rotation: np.ndarray
    center: np.ndarray


def _build_hull_directions() -> np.ndarray:
    """Return unit directions on rings of equal latitude, of shape (3, N).

    The rings near the poles select the rim of a flat base.
    """
    azimuth = np.linspace(0, 2 * np.pi, 12, endpoint=False) + 0.1
    polar = np.linspace(0.05, np.pi - 0.05, 7)[:, None]
    x = np.sin(polar) * np.sin(azimuth)
    z = np.sin(polar) * np.cos(azimuth)
    return np.stack(np.broadcast_arrays(x, np.cos(polar), z)).reshape(3, -1)


_HULL_DIRECTIONS = _build_hull_directions()


def _approximate_hull(points: np.ndarray) -> np.ndarray:
    """Select extreme points whose hull has volume even for a flat mesh."""
    # Scaling to a cube distributes the samples evenly on elongated objects.
    normalized = points / (np.ptp(points, axis=0) + 1e-3)
    extremes = points[np.unique((_HULL_DIRECTIONS.T @ normalized.T).argmax(1))]
    center = extremes.mean(0)
    return np.concatenate([extremes, center + 0.002 * np.eye(3)])


def _to_quaternion(rotation: np.ndarray) -> np.ndarray:
    quaternion = np.empty(4)
    mujoco.mju_mat2Quat(quaternion, rotation.ravel())
    return quaternion


def _build_mujoco_model(
    bodies: Sequence[RigidBody], supports: Sequence[StaticSupport]
) -> mujoco.MjModel:
    spec = mujoco.MjSpec()
    spec.option.timestep = _TIME_STEP_SECONDS
    spec.option.gravity = (0, -9.81, 0)
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    # Sleeping bodies are excluded from the simulation, which saves time.
    spec.option.enableflags |= mujoco.mjtEnableBit.mjENBL_SLEEP
    spec.option.sleep_tolerance = _REST_SPEED
    spec.compiler.usethread = False
    spec.default.geom.solref = (2 * _TIME_STEP_SECONDS, 1)
    world = spec.worldbody
    world.add_geom(
        type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), quat=(1, -1, 0, 0)
    )
    for support in supports:
        size = np.array([support.width, _SUPPORT_THICKNESS, support.depth])
        world.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            size=size / 2,
            pos=support.center - (0, _SUPPORT_THICKNESS / 2, 0),
            quat=_to_quaternion(support.rotation),
        )
    for index, body in enumerate(bodies):
        hull = _approximate_hull(body.points)
        spec.add_mesh(name=str(index), uservert=hull.ravel())
        low = hull.min(0)
        high = hull.max(0)
        if (center_of_mass := body.center_of_mass) is None:
            center_of_mass = low + (high - low) * (0.5, 0.3, 0.5)
            center_of_mass[::2] = np.clip(0, low, high)[::2]
        mujoco_body = world.add_body(
            pos=body.position,
            quat=_to_quaternion(body.rotation),
            mass=1,
            ipos=center_of_mass,
            inertia=np.full(3, np.sum((high - low) ** 2) / 18),
            explicitinertial=True,
        )
        mujoco_body.add_freejoint()
        mujoco_body.add_geom(
            type=mujoco.mjtGeom.mjGEOM_MESH, meshname=str(index)
        )
    model = spec.compile()
    # Angular damping approximates rolling friction at a much lower cost.
    model.dof_damping.reshape(-1, 6)[:, 3:] = 40 * model.body_inertia[1:]
    return model


def simulate_drop(
    bodies: Sequence[RigidBody],
    supports: Sequence[StaticSupport],
    max_seconds: float = 1.2,
    max_speed: float = 0.0,
) -> list[RigidBody | None]:
    """Simulate bodies that fall onto supports, each other and the floor.

    Args:
        bodies: The bodies in their initial poses, with zero velocity.
        supports: Fixed surfaces above the floor.
        max_seconds: Limit of the simulated time.
        max_speed: A body that is slower than this many m/s at the end counts
            as resting, even if one that it touches keeps it from sleeping.

    Returns:
        For each body, a copy in its resting pose, or None if it still moves
        after ``max_seconds``.
    """
    if not bodies:
        return []
    model = _build_mujoco_model(bodies, supports)
    data = mujoco.MjData(model)
    for _ in range(round(max_seconds / _TIME_STEP_SECONDS / 10)):
        mujoco.mj_step(model, data, 10)
        if not data.ntree_awake:
            break
    mujoco.mj_kinematics(model, data)
    rotations = data.xmat[1:].reshape(-1, 3, 3)
    velocities = np.linalg.norm(data.qvel.reshape(-1, 2, 3), axis=2)
    radii = model.geom_rbound[-len(bodies) :]
    is_slow = velocities[:, 0] + radii * velocities[:, 1] < max_speed
    return [
        replace(body, rotation=rotation.copy(), position=position.copy())
        if is_resting
        else None
        for body, rotation, position, is_resting in zip(
            bodies, rotations, data.xpos[1:], is_slow | (data.tree_asleep >= 0)
        )
    ]

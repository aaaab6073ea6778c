"""A room whose views have closed forms, and SceneNet files rendered from it.

Nothing here uses the package, so its values are independent ground truth.
"""

import struct

import cv2
import numpy as np

ROOM_HALF_SIZE = np.array(
    [2.5, 1.4, 3.0]
)  # The room is the box within +-HALF.
BALL_CENTER, BALL_RADIUS = np.array([0.2, -0.5, -1.6]), 0.5
BALL_ID = 7


def compute_scenenet_intrinsics(width, height):
    """Return the intrinsics of SceneNet's 60 x 45 degree field of view."""
    fx = width / 2 / np.tan(np.pi / 6)
    fy = height / 2 / np.tan(np.pi / 8)
    return np.array([[fx, 0, width / 2], [0, fy, height / 2], [0, 0, 1]])


def sample_camera(scene, frame):
    """Return the position and the look-at point of a frame."""
    rng = np.random.default_rng([scene, frame])
    position = rng.uniform([-0.8, -0.2, 0.8], [0.8, 0.5, 1.8])
    return position, position + rng.uniform([-0.6, -0.4, -1], [0.6, -0.1, -1])


def compute_pose(position, target):
    z = (target - position) / np.linalg.norm(target - position)
    x = np.cross(z, [0, 1, 0])
    x /= np.linalg.norm(x)
    pose = np.eye(4)
    pose[:3] = np.stack([x, np.cross(z, x), z, position], 1)
    return pose


def trace_maps(matrix, pose, size):
    """Return the exact maps of a camera; ``length`` is along the ray."""
    u, v = np.meshgrid(np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5)
    local = np.dstack([u, v, np.ones_like(u)]) @ np.linalg.inv(matrix).T
    rays, origin = local @ pose[:3, :3].T, pose[:3, 3]

    with np.errstate(divide='ignore'):
        exits = np.abs((np.copysign(ROOM_HALF_SIZE, rays) - origin) / rays)
    axis, depth = exits.argmin(2), exits.min(2)
    positive = np.take_along_axis(rays, axis[..., None], 2) > 0
    normal = np.eye(3)[axis] * np.where(positive, -1, 1)
    instance = 1 + 2 * axis + positive[..., 0]

    a, b = (rays**2).sum(2), rays @ (origin - BALL_CENTER)
    discriminant = b**2 - a * (
        ((origin - BALL_CENTER) ** 2).sum() - BALL_RADIUS**2
    )
    is_ball = (discriminant > 0) & (b < 0)
    depth = np.where(is_ball, (-b - np.sqrt(discriminant.clip(0))) / a, depth)
    points = origin + rays * depth[..., None]
    normal[is_ball] = (points[is_ball] - BALL_CENTER) / BALL_RADIUS
    instance[is_ball] = BALL_ID

    color = 128 + 60 * np.sin(3 * points) + 50 * normal
    return dict(
        img=color.round().astype(np.uint8),
        depth=depth.astype(np.float32),
        length=depth * np.linalg.norm(local, axis=2),
        normal=(normal @ pose[:3, :3]).astype(np.float32),
        instance=instance.astype(np.uint16),
    )


def _encode_field(number, payload):
    """Encode a length-delimited protobuf field."""
    return bytes([number << 3 | 2]) + _encode_varint(len(payload)) + payload


def _encode_varint(value):
    high_bytes = _encode_varint(value >> 7) if value > 127 else b''
    return bytes([value & 127 | (128 if high_bytes else 0)]) + high_bytes


def _encode_pose(position, target):
    def encode_point(xyz):
        return b''.join(
            struct.pack('<Bf', n << 3 | 5, v) for n, v in enumerate(xyz, 1)
        )

    return _encode_field(1, encode_point(position)) + _encode_field(
        2, encode_point(target)
    )


def write_scenenet(
    root, split, scenes, frames=(0, 25, 100), size=(80, 60), first=0
):
    """Write a split in SceneNet RGB-D's layout, with its metadata."""
    metadata = b''
    for scene in range(first, first + scenes):
        name = f'{scene // 1000}/{scene}'
        views = b''
        for frame in frames:
            position, target = sample_camera(scene, frame)
            maps = trace_maps(
                compute_scenenet_intrinsics(*size),
                compute_pose(position, target),
                size,
            )
            for modality, suffix, values in (
                ('photo', 'jpg', maps['img'][..., ::-1]),
                ('depth', 'png', (maps['length'] * 1000).astype(np.uint16)),
                ('instance', 'png', maps['instance']),
            ):
                directory = root / split / name / modality
                directory.mkdir(parents=True, exist_ok=True)
                cv2.imwrite(str(directory / f'{frame}.{suffix}'), values)
            # The shutter opens before the rendered pose and closes after it.
            views += _encode_field(
                3,
                b'\x08'
                + _encode_varint(frame)
                + _encode_field(
                    2, _encode_pose(position - 0.01, target + 0.02)
                )
                + _encode_field(
                    3, _encode_pose(position + 0.01, target - 0.02)
                ),
            )
        layout = _encode_field(1, b'\x08\x03')  # The reader skips this field.
        metadata += _encode_field(
            1, layout + views + _encode_field(4, name.encode())
        )
    path = root / 'scenenet_rgbd_val.pb'
    if split == 'train':
        path = root / 'train_protobufs' / 'scenenet_rgbd_train_0.pb'
        path.parent.mkdir(exist_ok=True)
    path.write_bytes(metadata)

"""Camera poses from SceneNet RGB-D's protobuf files."""

from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from mmsynssl.utils import UserError

# The fields that are read, as (name, number, type). A type in a list is a
# repeated field. The parser skips all other fields.
_SCHEMA: dict[str, list[tuple[str, int, Any]]] = {
    'Position': [('x', 1, 'float'), ('y', 2, 'float'), ('z', 3, 'float')],
    'Pose': [('camera', 1, 'Position'), ('lookat', 2, 'Position')],
    'View': [('frame', 1, 'int32'), ('open', 2, 'Pose'), ('close', 3, 'Pose')],
    'Trajectory': [('views', 3, ['View']), ('render_path', 4, 'string')],
    'Trajectories': [('trajectories', 1, ['Trajectory'])],
}


def _build_root_message() -> Any:
    """Return an empty ``Trajectories`` message of ``_SCHEMA``."""
    types = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name='scenenet.proto')
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for name, number, field_type in fields:
            field = message.field.add(name=name, number=number)
            field.label = types.LABEL_OPTIONAL
            if isinstance(field_type, list):
                field.label, (field_type,) = types.LABEL_REPEATED, field_type
            if field_type in _SCHEMA:
                field.type, field.type_name = (
                    types.TYPE_MESSAGE,
                    f'.{field_type}',
                )
            else:
                field.type = getattr(types, f'TYPE_{field_type.upper()}')
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    root = pool.FindMessageTypeByName('Trajectories')
    return message_factory.GetMessageClass(root)()


def find_protobufs(split_directory: Path) -> list[Path]:
    """Return the pose files of a split, from any published layout."""
    split = split_directory.name.lower()
    pattern = f'scenenet_rgbd_{split}*.pb'
    directories = [
        parent / name
        for parent in (split_directory, split_directory.parent)
        for name in (
            '',
            f'{split}_protobufs',
            'protobufs',
            f'protobufs/{split}_protobufs',
        )
    ]
    return sorted(file for path in directories for file in path.glob(pattern))


def read_cameras(files: list[Path]) -> dict[str, np.ndarray]:
    """Read the camera of every frame.

    Args:
        files: The protobuf files.

    Returns:
        For each ``shard/trajectory``, an N x 7 array of frame number, camera
        position and look-at point. Both points are halfway between the
        opening and the closing of the shutter.
    """
    cameras = {}
    root = _build_root_message()
    for file in files:
        try:
            root.ParseFromString(file.read_bytes())
        except DecodeError as error:
            raise UserError(
                f'{file} is truncated or is not SceneNet metadata. Download '
                'it again.'
            ) from error
        for trajectory in root.trajectories:
            rows = [
                [view.frame, a.x, a.y, a.z, b.x, b.y, b.z]
                for view in trajectory.views
                for pose in (view.open, view.close)
                for a, b in [(pose.camera, pose.lookat)]
            ]
            cameras[trajectory.render_path] = (
                np.array(rows, np.float32).reshape(-1, 2, 7).mean(axis=1)
            )
    return cameras

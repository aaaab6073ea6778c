"""Views of the analytic test scenes, with exact labels."""

from mmsynssl import geometry
from tests.helpers import scenes

SIZE = 160, 120


def build_analytic_view(scene=0):
    pose = scenes.compute_pose(*scenes.sample_camera(scene, 0))
    intrinsics = scenes.compute_scenenet_intrinsics(*SIZE)
    maps = scenes.trace_maps(intrinsics, pose, SIZE)
    del maps['length']
    return geometry.View(
        **maps, semantic=geometry.ABSENT, intrinsics=intrinsics, pose=pose
    )

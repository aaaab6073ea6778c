"""Renders an exported scene with Blender Cycles, for ``render.py``.

It needs only ``bpy`` and NumPy. It loads the scene file given on the command
line, and then reads one JSON request per line: a pose, a sample count, a seed
and an output path. For each request it prints the CPU-seconds of the render.
"""

import json
import math
import os
import sys
import tempfile
import time
from typing import Any

import numpy as np

# Even with threads=1, Cycles busy-waits on a second CPU unless it is pinned.
if hasattr(os, 'sched_setaffinity'):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import bpy  # noqa: E402
from mathutils import Matrix  # noqa: E402


def add_node(tree: Any, node_type: str, inputs: dict, **options: Any) -> Any:
    """Add a shader node with values or sockets as inputs; return outputs."""
    node = tree.nodes.new(f'ShaderNode{node_type}')
    for name, value in options.items():
        setattr(node, name, value)
    for name, value in inputs.items():
        if isinstance(value, bpy.types.NodeSocket):
            tree.links.new(value, node.inputs[name])
        else:
            node.inputs[name].default_value = value
    return node.outputs


def add_image(texture: np.ndarray) -> Any:
    """Add an sRGB texture, decoded so that it is filtered in linear light."""
    height, width = texture.shape[:2]
    srgb = texture / 255
    rgba = np.ones((height, width, 4), np.float32)
    rgba[..., :3] = np.where(
        srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4
    )
    image = bpy.data.images.new('texture', width, height, float_buffer=True)
    image.pixels.foreach_set(rgba.ravel())
    return image


def add_material(spec: dict[str, Any], images: list[Any]) -> Any:
    """Add a material of the engine, with the cheapest equivalent nodes."""
    material = bpy.data.materials.new('material')
    material.cycles.emission_sampling = 'NONE'
    tree = material.node_tree
    tree.nodes.clear()

    def add_shader(node_type: str, *inputs: Any, **options: Any) -> Any:
        return add_node(tree, node_type, dict(enumerate(inputs)), **options)

    def add_math(operation: str, *inputs: Any) -> Any:
        return add_shader('Math', *inputs, operation=operation)[0]

    albedo = add_shader('RGB')[0]
    albedo.default_value = *spec['color'], 1
    if spec['texture'] is not None:
        texel = add_shader('TexImage', image=images[spec['texture']])[0]
        albedo = add_shader('VectorMath', texel, albedo, operation='MULTIPLY')[
            0
        ]
    shader = add_shader('BsdfDiffuse', albedo)[0]
    is_camera_ray = add_shader('LightPath')['Is Camera Ray']
    if specular := spec['specular']:
        grazing = max(1 - spec['roughness'] - specular, 0)
        facing = add_shader('LayerWeight', 0.5)['Facing']
        fresnel = add_math(
            'MULTIPLY_ADD', add_math('POWER', facing, 5), grazing, specular
        )
        white = 1, 1, 1, 1
        coat = add_shader(
            'BsdfAnisotropic', white, spec['roughness'], distribution='GGX'
        )[0]
        layered = add_shader('MixShader', fresnel, shader, coat)[0]
        # As in the engine, a coat is diffuse for indirect light, which
        # avoids noise from caustics.
        mean = specular + grazing / 21
        tint = add_shader(
            'VectorMath',
            *(albedo, [1 - mean] * 3, [mean] * 3),
            operation='MULTIPLY_ADD',
        )[0]
        bounced = add_shader('BsdfDiffuse', tint)[0]
        shader = add_shader('MixShader', is_camera_ray, bounced, layered)[0]
    if spec['emission']:
        strength = add_math('MULTIPLY', is_camera_ray, spec['emission'])
        emission = add_shader('Emission', albedo, strength)[0]
        shader = add_shader('AddShader', shader, emission)[0]
    add_shader('OutputMaterial', shader)
    return material


def add_object(data: Any, matrix: np.ndarray) -> Any:
    """Add a mesh, light or camera to the scene."""
    scene_object = bpy.data.objects.new(data.name, data)
    scene_object.matrix_world = Matrix(matrix.tolist())
    bpy.context.scene.collection.objects.link(scene_object)
    return scene_object


def add_geometry(arrays: Any, spec: dict[str, Any]) -> None:
    """Add all triangles as one mesh, which Cycles traces fastest."""
    faces, vertices = arrays['faces'], arrays['vertices']
    mesh = bpy.data.meshes.new('room')
    mesh.from_pydata(vertices.tolist(), [], faces.tolist(), shade_flat=False)
    images = [add_image(arrays[f'texture{i}']) for i in range(spec['images'])]
    for material in spec['materials']:
        mesh.materials.append(add_material(material, images))
    mesh.polygons.foreach_set('material_index', arrays['material'])
    mesh.uv_layers.new().uv.foreach_set('vector', arrays['uv'][faces].ravel())
    mesh.normals_split_custom_set(arrays['normals'].reshape(-1, 3).tolist())
    add_object(mesh, np.eye(4))


def add_light(spec: dict[str, Any]) -> None:
    """Add a rectangular light. In Blender it emits along its -z axis."""
    edge_u, edge_v = np.array(spec['edge_u']), np.array(spec['edge_v'])
    light = bpy.data.lights.new('light', 'AREA')
    light.shape = 'RECTANGLE'
    light.size, light.size_y = map(np.linalg.norm, (edge_v, edge_u))
    peak = max(spec['radiance'])
    light.color = [value / peak for value in spec['radiance']]
    light.energy = peak * math.pi * light.size * light.size_y
    x, y = edge_v / light.size, edge_u / light.size_y
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([x, y, np.cross(x, y), spec['center']])
    add_object(light, matrix).visible_camera = False


def configure_scene(spec: dict[str, Any]) -> None:
    """Set the camera and bounces of the engine, and fast Cycles options."""
    scene = bpy.context.scene
    camera = bpy.data.cameras.new('camera')
    camera.sensor_fit, camera.clip_start = 'HORIZONTAL', 0.001
    camera.angle = math.radians(spec['fov'])
    scene.camera = add_object(camera, np.eye(4))
    render, cycles = scene.render, scene.cycles
    render.engine = 'CYCLES'
    render.resolution_x, render.resolution_y = spec['size']
    render.threads_mode, render.threads = 'FIXED', 1
    render.use_persistent_data = True
    render.use_compositing = render.use_sequencer = False
    render.image_settings.file_format = 'OPEN_EXR'
    cycles.max_bounces = spec['bounces']
    cycles.diffuse_bounces = cycles.glossy_bounces = spec['bounces']
    cycles.pixel_filter_type = 'BOX'
    cycles.use_light_tree = cycles.use_adaptive_sampling = False
    cycles.sample_clamp_indirect = cycles.blur_glossy = 0
    cycles.use_denoising = True
    cycles.denoiser, cycles.denoising_quality = 'OPENIMAGEDENOISE', 'HIGH'
    cycles.denoising_prefilter = 'NONE'
    layer = bpy.context.view_layer
    layer.use_pass_z = layer.use_pass_normal = True
    layer.use_pass_material_index = True


def render_view(pose: list, samples: int, seed: int, out: str) -> float:
    """Save an image as ``out``, and return the CPU-seconds of the render."""
    scene = bpy.context.scene
    matrix = np.array(pose) @ np.diag([1, -1, -1, 1])
    scene.camera.matrix_world = Matrix(matrix.tolist())
    scene.cycles.samples, scene.cycles.seed = samples, seed
    start = time.process_time()
    bpy.ops.render.render()
    seconds = time.process_time() - start
    with tempfile.TemporaryDirectory() as directory:
        bpy.data.images['Render Result'].save_render(f'{directory}/view.exr')
        image = bpy.data.images.load(f'{directory}/view.exr')
        width, height = image.size
        pixels = np.empty(height * width * 4, np.float32)
        image.pixels.foreach_get(pixels)
        bpy.data.images.remove(image)
    np.save(out, pixels.reshape(height, width, 4)[::-1, :, :3])
    return seconds


def main() -> None:
    """Load the scene, then serve requests until the input ends."""
    responses = os.fdopen(os.dup(1), 'w', buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    arrays = np.load(sys.argv[1])
    spec = json.loads(str(arrays['spec']))
    bpy.ops.wm.read_factory_settings(use_empty=True)
    configure_scene(spec)
    add_geometry(arrays, spec)
    for light in spec['lights']:
        add_light(light)
    for line in sys.stdin:
        print(render_view(**json.loads(line)), file=responses)


if __name__ == '__main__':
    main()

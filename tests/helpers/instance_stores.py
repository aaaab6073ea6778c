"""Stores whose instances are rectangles at known positions."""

import numpy as np

from mmsynssl.geometry import View
from mmsynssl.store import ShardStore, encode_view
from mmsynssl.synthesis.scene import CLASSES

WIDTH, HEIGHT = 40, 30
RGB = 200, 120, 40
# The boxes of instances 1 to 4. Instance 2 covers a corner of instance 1.
BOXES = [2, 3, 12, 15], [10, 10, 30, 20], [32, 0, 40, 6], [0, 28, 3, 30]
VISIBLE_FRACTIONS = 0.9, 1.0, 0.05, 1.0
# The instance names, semantic classes and settings of each type of store.
STORE_TYPES = dict(
    objects=(
        ['nut', 'bolt', 'nut', 'bolt', 'nut'],
        [2, 1, 2, 1, 0],
        dict(objects=[], seed=0, classes=['background', 'bolt', 'nut']),
    ),
    rooms=(
        ['chair', 'gears', 'mug', 'mug', 'wall'],
        [4, 7, 7, 0, 12],
        dict(seed=0, classes=CLASSES),
    ),
    packed=(None, [4, 7, 7, 0, 12], dict(classes=CLASSES)),
)


def draw_instance_map():
    """Return the instance ids; 5 is the backdrop."""
    instance = np.full((HEIGHT, WIDTH), 5, np.uint16)
    for instance_id, (x1, y1, x2, y2) in enumerate(BOXES, 1):
        instance[y1:y2, x1:x2] = instance_id
    return instance


def write_instance_store(root, store_type, scene_numbers=(0, 7)):
    """Write scenes of two views, the second of which shows the backdrop."""
    names, semantic, settings = STORE_TYPES[store_type]
    store = ShardStore.create(root, 'views', dict(settings, paired=False))
    rows = []
    for count in 4, 0:
        instance = draw_instance_map()
        instance[instance > count] = 5
        view = View(
            np.full((HEIGHT, WIDTH, 3), RGB, np.uint8),
            np.ones((HEIGHT, WIDTH), np.float32),
            np.zeros((HEIGHT, WIDTH, 3), np.float32),
            *(instance, np.uint8([0, *semantic])[instance]),
            *(np.eye(3), np.eye(4)),
        )
        rows.append(encode_view(view))
        if store_type == 'objects':
            rows[-1].update(
                object_ids=[1, 2, 3, 4][:count],
                boxes=BOXES[:count],
                visible_fractions=VISIBLE_FRACTIONS[:count],
                object_poses=np.arange(16.0 * count).reshape(-1, 16).tolist(),
            )
    metadata = dict(instances=names, meshes=list('abcd')) if names else {}
    for number in scene_numbers:
        store.write(number, rows, metadata)
    return root

"""The functions that run in a render worker process.

The renderer is imported inside them, so that the parent process, which only
refers to them, never loads numba or MuJoCo.
"""

import functools
import os
import signal
import threading
import time
from typing import TYPE_CHECKING

from mmsynssl.synthesis.settings import ObjectSettings, Settings

if TYPE_CHECKING:
    from mmsynssl.synthesis.objects.generator import ObjectSceneGenerator
    from mmsynssl.synthesis.scene_generator import SceneGenerator

_PARENT_POLL_SECONDS = 0.1


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(0)


def initialize_worker(parent_pid: int) -> None:
    """Tie the lifetime of this process to that of its parent.

    Args:
        parent_pid: Process ID of the parent.
    """
    # Terminals and schedulers send these to every process of a job. The parent
    # handles them and kills its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(
        target=_exit_with_parent, args=[parent_pid], daemon=True
    ).start()


@functools.cache
def _get_scene_generator(
    settings: Settings,
) -> 'SceneGenerator | ObjectSceneGenerator':
    from mmsynssl.synthesis.objects.generator import ObjectSceneGenerator
    from mmsynssl.synthesis.rendering.tracer import limit_embree_threads
    from mmsynssl.synthesis.scene_generator import SceneGenerator

    limit_embree_threads()
    if isinstance(settings, ObjectSettings):
        return ObjectSceneGenerator(settings)
    return SceneGenerator(settings)


def write_scene(settings: Settings, store_root: str, index: int) -> int:
    """Render one scene into a store.

    Args:
        settings: The settings of the dataset.
        store_root: Directory of the store.
        index: Index of the scene.

    Returns:
        The size of the shard in bytes.
    """
    return _get_scene_generator(settings).write_scene(store_root, index)

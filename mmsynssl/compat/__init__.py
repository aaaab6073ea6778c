"""Every patch of an upstream library, each with its reason.

A patch is applied when its library is imported, before or after this
package, so importing mmsynssl alone loads neither torch nor OpenMMLab.
"""

import functools
from collections.abc import Iterable

from wrapt import register_post_import_hook

# Each entry is a module name, and the function that receives that module once
# it is imported. Without these, the libraries crash or give wrong results.
_REQUIRED_PATCHES = (
    # The first module that any part of this package imports.
    ('mmsynssl.utils.errors', 'platforms:require_linux'),
    ('yapf_third_party._ylib2to3.pgen2.grammar', 'yapf_cache:patch_dump'),
    ('numba.core.caching', 'numba_cache:patch_cache'),
    ('mmengine.config.config', 'configs:patch_package_bases'),
    ('mmengine.runner.checkpoint', 'checkpoints:patch_checkpoint_loader'),
    ('mmengine.model.weight_init', 'weight_init:patch_pretrained_init'),
    ('mmengine.model.base_module', 'weight_init:patch_init_weights'),
    ('mmengine.registry.build_functions', 'weight_init:patch_model_builder'),
    ('mmdet.models.detectors.kd_one_stage', 'weight_init:patch_teacher_load'),
    ('mmdet.models.detectors.lad', 'weight_init:patch_teacher_load'),
    ('mmcv.image.photometric', 'mmcv_hue:patch_adjust_hue'),
    ('mmcv', 'mmcv_ops:install_extension_stub'),
    ('mmcv.ops.roi_align', 'mmcv_ops:patch_roi_align'),
    ('mmcv.ops.roi_pool', 'mmcv_ops:patch_roi_pool'),
    ('mmpretrain.utils.dependency', 'mmpretrain_multimodal:disable_models'),
)
# These affect only logging: its content, its time and its errors.
_LOGGING_PATCHES = (
    ('mmengine.config.config', 'mmengine_config_text:cache_formatting'),
    ('mmengine.config.config', 'mmengine_config_text:propagate_interruptions'),
    ('mmengine.logging.history_buffer', 'mmengine_history:patch_update'),
    ('mmengine.logging.logger', 'mmengine_logging:filter_routine_messages'),
    ('mmengine.runner.checkpoint', 'mmengine_logging:redirect_loader_output'),
    ('mmengine.model.base_module', 'mmengine_logging:suppress_init_info'),
    ('mmseg', 'mmengine_logging:suppress_mmseg_warnings'),
)


def _register_patches(patches: Iterable[tuple[str, str]]) -> None:
    for module_name, patch_name in patches:
        register_post_import_hook(f'{__name__}.{patch_name}', module_name)


@functools.cache
def install_required_patches() -> None:
    """Register the patches that ``import mmsynssl`` applies."""
    _register_patches(_REQUIRED_PATCHES)


@functools.cache
def install_logging_patches() -> None:
    """Register the patches that shorten and speed up logging.

    The commands and ``mmsynssl.Runner`` call this, and the patches then last
    until the process exits. Other programs keep upstream's logging.
    """
    _register_patches(_LOGGING_PATCHES)

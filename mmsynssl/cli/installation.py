"""The installation check: versions, working features, and how to fix them."""

import importlib
import os
import platform
import shlex
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from mmsynssl.compat.opencv import (
    HEADLESS_COMMAND,
    HEADLESS_FIX,
    PIP,
    lacks_graphics_library,
)
from mmsynssl.utils import UserError

_PACKAGES = (
    *('mmsynssl', 'torch', 'torchvision', 'numpy', 'mmengine'),
    *('mmpretrain', 'mmsegmentation', 'mmdet', 'timm'),
)
_FEATURES = {
    'rendering': 'mmsynssl.synthesis.scene_generator',
    'pre-training': 'mmsynssl.apis',
    'classification': 'mmsynssl.tasks.classification',
    'segmentation, normals, self-training': 'mmsynssl.tasks.selftrain',
    'detection': 'mmsynssl.tasks.detection',
}
_EXTRAS = {
    'export to ONNX': ('onnx', 'onnxruntime', 'onnxscript'),
    'HEIC images': ('pillow-heif',),
    'TensorBoard': ('tensorboard',),
}


def _get_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _find_unmet_requirements() -> list[str]:
    """Return the requirements that are absent or have another version."""
    declared = (
        metadata.requires('mmsynssl') if _get_version('mmsynssl') else []
    )
    return [
        str(requirement)
        for requirement in map(Requirement, declared or [])
        if not requirement.marker
        and requirement.name != 'opencv-python'  # or a headless build
        and not (
            (version := _get_version(requirement.name))
            and requirement.specifier.contains(version, prereleases=True)
        )
    ]


def _suggest_fix(error: Exception) -> str:
    if lacks_graphics_library(error):
        return HEADLESS_FIX
    if 'torchvision::' in str(error):
        return (
            'torchvision was built for another torch. Install them as a '
            f'pair:\n  {PIP} install --force-reinstall torch torchvision'
        )
    if unmet := _find_unmet_requirements():
        return (
            'Some packages are absent or of the wrong version:\n'
            f'  {PIP} install {shlex.join(unmet)}'
        )
    return f'{error!r}. Install mmsynssl again, in a new environment.'


def _print_machine_info() -> None:
    """Print the hardware; raise a ``UserError`` for an unusable GPU."""
    import cv2
    import torch

    from mmsynssl.compat.mmcv_ops import get_extension_error
    from mmsynssl.engine.device import check_gpu
    from mmsynssl.engine.optimizers.amp_optim_wrapper import get_native_dtype
    from mmsynssl.utils.resources import get_cpu_count

    proposal_status = (
        'ready' if hasattr(cv2, 'ximgproc') else f'needs {HEADLESS_COMMAND}'
    )
    print(f'  making proposals for Fast R-CNN: {proposal_status}')
    if error := get_extension_error():
        print(
            f"  mmcv's compiled operators: do not load ({error}); using "
            "torchvision's NMS, RoIAlign and RoIPool"
        )
    gpu_name = check_gpu()
    gpus = f'{torch.cuda.device_count()} GPU(s)'
    if gpu_name:
        gpus += f' ({gpu_name})'
    print(
        f'{get_cpu_count()} core(s) and {gpus}; trains in {get_native_dtype()}'
    )


def check_installation() -> list[str]:
    """Print the state of the installation, and return its problems."""
    versions = (
        f'{name} {_get_version(name) or "absent"}' for name in _PACKAGES
    )
    print(f'Python {platform.python_version()}', *versions, sep=', ')
    errors = []
    for feature, module in _FEATURES.items():
        try:
            importlib.import_module(module)
            print(f'  {feature}: ready')
        except Exception as error:  # a broken installation can raise anything
            print(f'  {feature}: BROKEN')
            errors.append(error)
    print('Optional:')
    for feature, packages in _EXTRAS.items():
        missing = ' '.join(name for name in packages if not _get_version(name))
        print(
            f'  {feature}:',
            f'needs {PIP} install {missing}' if missing else 'ready',
        )
    if errors:
        # Later errors follow from the half-imported modules of the first.
        return [_suggest_fix(errors[0])]
    try:
        _print_machine_info()
    except UserError as error:
        return [str(error)]
    data_root = Path(os.environ.get('MMSYNSSL_DATA') or 'data').absolute()
    note = (
        '' if data_root.is_dir() else ' (absent; the quick start needs none)'
    )
    print(f'MMSYNSSL_DATA: {data_root}{note}')
    return []

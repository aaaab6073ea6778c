"""A small checkpoint to share, without optimizer and unchanged weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mmsynssl.apis.inference import Inferencer
from mmsynssl.apis.loading import get_stored_config
from mmsynssl.compat.base_weights import (
    BASE_WEIGHTS_KEY,
    describe_base_weights,
)
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.compat.timm_hub import is_timm_name
from mmsynssl.config.loading import get_pipeline
from mmsynssl.export.graphs import compute_map_error
from mmsynssl.export.onnx_model import MODEL_TOLERANCE
from mmsynssl.utils import UserError
from mmsynssl.utils.images import get_sample_image_paths

_META_KEYS = 'format_version', 'mmsynssl_version', 'dataset_meta'
_CONFIG_KEYS = 'default_scope', 'model', 'data_preprocessor'
_FLOAT16_MAX = torch.finfo(torch.float16).max


def _reduce_precision(name: str, tensor: Tensor) -> Tensor:
    """Return a kernel or matrix as float16, and any other tensor as it is."""
    is_weight = name.endswith(('weight', 'lora_a', 'lora_b'))
    if is_weight and tensor.dim() > 1 and tensor.abs().max() < _FLOAT16_MAX:
        return tensor.half()
    return tensor.clone()


def _select_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Keep what inference needs, which leaves out the paths of the data."""
    settings = {key: config[key] for key in _CONFIG_KEYS if key in config}
    if loader := config.get('test_dataloader') or config.get('val_dataloader'):
        dataset = dict(pipeline=get_pipeline(loader))
        settings['test_dataloader'] = dict(dataset=dataset)
    return settings


def write_compact_checkpoint(source: Path, path: Path) -> None:
    """Write what inference and fine-tuning need of a task's checkpoint.

    Args:
        source: The checkpoint file.
        path: The new file. Its kernels and matrices are float16. If the
            backbone began as ``timm/NAME``, its frozen tensors are omitted,
            and ``read_checkpoint`` takes them from that model.
    """
    content = read_checkpoint(source)
    settings = _select_settings(get_stored_config(content, source))
    model = settings['model']
    if 'student' in model:  # the tensors of PseudoLabel are its student's
        preprocessor = {
            k: model[k] for k in ['data_preprocessor'] if k in model
        }
        model = settings['model'] = preprocessor | model['student']
    meta = {k: v for k, v in content['meta'].items() if k in _META_KEYS}
    meta['settings'], tensors = settings, dict(content['state_dict'])
    init_cfg = model.get('backbone', {}).get('init_cfg')
    base = isinstance(init_cfg, dict) and init_cfg.get('checkpoint')
    if base and is_timm_name(base):
        description = describe_base_weights(
            tensors, read_checkpoint(base), base
        )
        # A few unchanged tensors do not justify a download.
        if len(description['names']) > len(tensors) / 10:
            meta[BASE_WEIGHTS_KEY] = description
            for name in description['names']:
                del tensors[name]
    state_dict = {k: _reduce_precision(k, v) for k, v in tensors.items()}
    torch.save(dict(meta=meta, state_dict=state_dict), path)


def export_compact_checkpoint(
    inferencer: Inferencer, path: Path
) -> tuple[float, Sequence[str]]:
    """Call ``write_compact_checkpoint``, and verify the result.

    Args:
        inferencer: The model, on the CPU.
        path: A temporary file, which is written before it is verified.

    Returns:
        The largest error of any output on sample images, as in
        ``export_onnx_model``, and the names of the outputs.

    Raises:
        UserError: If the error exceeds ``MODEL_TOLERANCE``.
    """
    write_compact_checkpoint(inferencer.checkpoint_path, path)
    images = list(get_sample_image_paths()[:3])
    error = 0.0
    for expected, actual in zip(
        inferencer(images), Inferencer(path, 'cpu')(images)
    ):
        if 'boxes' in expected:  # rounding may reorder similar detections
            expected, actual = (
                dict(best=x['scores'].max(initial=0))
                for x in (expected, actual)
            )
        for name, values in expected.items():
            error = max(compute_map_error(values, actual[name]), error)
    if not error <= MODEL_TOLERANCE:
        raise UserError(
            f'In float16, the outputs of {inferencer.checkpoint_path} would '
            f'change by {error:.2g}, so nothing was written. Share the '
            'checkpoint itself.'
        )
    return error, inferencer.output_names

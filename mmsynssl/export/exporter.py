"""Writing a network for other libraries, and verifying it in them."""

import importlib.util
import inspect
import pprint
import runpy
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from mmsynssl.apis.backbones import load_backbone
from mmsynssl.apis.inference import Inferencer
from mmsynssl.apis.loading import is_pretraining
from mmsynssl.apis.work_directory import find_model_checkpoint
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.compat.opencv import PIP
from mmsynssl.engine.hooks.checkpoint_hook import to_serializable
from mmsynssl.export import templates
from mmsynssl.export.compact import export_compact_checkpoint
from mmsynssl.export.onnx_model import export_onnx_model, load_session
from mmsynssl.export.outputs import (
    check_output_paths,
    get_loader_path,
    publish_outputs,
)
from mmsynssl.models import AlexNet, TransferBackbone
from mmsynssl.models.backbones.calibration import (
    fold_batch_norm,
    load_calibration_images,
)
from mmsynssl.models.backbones.torchvision_alexnet import FEATURE_INDICES
from mmsynssl.models.backbones.weight_loading import find_first_convolution
from mmsynssl.models.data_preprocessors import equalize_contrast
from mmsynssl.utils import UserError
from mmsynssl.utils.files import PathLike

TOLERANCE = 1e-4

_ONNX_INPUT = 'N x 3 x H x W RGB in [0, 1]'
_REQUIRED_PACKAGES = dict(onnx=['onnx', 'onnxruntime', 'onnxscript'])

# Maps RGB in [0, 1] to each stage's features, in the target library.
FeatureExtractor = Callable[[Tensor], Sequence[Tensor]]


@dataclass
class ExportResult:
    """The result of an export.

    Args:
        weights_path: The exported weights.
        loader_path: The Python file that loads them; ``None`` for ONNX.
        deleted_paths: The loaders of an earlier export that was replaced.
        preprocessing: A description of the input that the export expects.
        error: The largest feature difference on sample images, relative to
            the stage's maximum where that is above 1. For a whole model, see
            ``export_onnx_model``.
        output_names: The outputs of a whole model; empty for a backbone.
    """

    weights_path: Path
    loader_path: Path | None
    deleted_paths: list[Path]
    preprocessing: str
    error: float
    output_names: Sequence[str] = ()


@torch.no_grad()
def _fold_grayscale(backbone: TransferBackbone) -> None:
    """Make the first convolution average the channels itself.

    The mean cannot be folded as well, because of the zero padding.
    """
    if backbone.grey:
        weight = find_first_convolution(backbone.network).weight
        weight.copy_(weight.mean(1, keepdim=True))


def _standardize(backbone: TransferBackbone, images: Tensor) -> Tensor:
    """Apply the only preprocessing that an export leaves to its user."""
    return (images - backbone.mean) / backbone.std


def _convert_state_dict(backbone: TransferBackbone) -> dict[str, Tensor]:
    """Return the state dict with the names that torchvision and timm share."""
    network = backbone.network
    if isinstance(network, AlexNet):
        fold_batch_norm(network)
        return {
            f'features.{index}.{name}': tensor
            for index, block in zip(FEATURE_INDICES, network.children())
            for name, tensor in block.conv.state_dict().items()
        }
    if (
        type(network).__name__ != 'ResNet'
        or network.deep_stem
        or network.avg_down
    ):
        raise UserError(
            'Only AlexNet and standard ResNets exist in torchvision and '
            f'timm, and this is {dict(backbone.architecture)}. Export it to '
            'openmmlab or onnx.'
        )
    return dict(network.state_dict())


def _write_loader(weights_path: Path, library: str, text: str) -> Path:
    loader_path = get_loader_path(weights_path, library)
    assert loader_path is not None
    loader_path.write_text(text, encoding='utf-8')
    return loader_path


def _write_state_dict(
    backbone: TransferBackbone, path: Path, library: str, template: str
) -> Callable[..., nn.Module]:
    """Write a state dict and its loader, and return the loader's ``load``."""
    torch.save(_convert_state_dict(backbone), path)
    text = template.format(
        weights=path.name,
        mean=backbone.preprocessing.mean,
        std=backbone.preprocessing.std,
        channels=backbone.out_channels,
        depth=backbone.architecture.get('depth'),
    )
    if backbone.local_contrast:
        function_source = inspect.getsource(equalize_contrast)
        text += f'\n\n{function_source}{templates.LOCAL_CONTRAST}'
    return runpy.run_path(str(_write_loader(path, library, text)))['load']


def _export_torchvision(
    backbone: TransferBackbone, path: Path, final_path: Path
) -> FeatureExtractor:
    from torchvision.models.feature_extraction import create_feature_extractor

    if isinstance(backbone.network, AlexNet):
        template = templates.TORCHVISION_ALEXNET
        nodes = [f'features.{index + 1}' for index in FEATURE_INDICES]
    else:
        template = templates.TORCHVISION_RESNET
        nodes = [f'layer{stage}' for stage in range(1, 5)]
    load = _write_state_dict(backbone, path, 'torchvision', template)
    model = create_feature_extractor(load(), nodes)
    return lambda images: [*model(_standardize(backbone, images)).values()]


def _export_timm(
    backbone: TransferBackbone, path: Path, final_path: Path
) -> FeatureExtractor:
    is_alexnet = isinstance(backbone.network, AlexNet)
    template = templates.TIMM_ALEXNET if is_alexnet else templates.TIMM_RESNET
    load = _write_state_dict(backbone, path, 'timm', template)
    model = load(features_only=True)
    stage_count = len(backbone.out_channels)
    return lambda images: model(_standardize(backbone, images))[-stage_count:]


def _export_openmmlab(
    backbone: TransferBackbone, path: Path, final_path: Path
) -> FeatureExtractor:
    network = to_serializable(backbone.architecture)
    if hasattr(backbone.network, 'res_layers'):
        network['out_indices'] = backbone.network.out_indices
    saved_module, buffers = backbone.network, (backbone.mean, backbone.std)
    if backbone.local_contrast:  # no upstream preprocessor implements it
        saved_module, buffers = backbone, (torch.zeros(3), torch.ones(3))
        network = dict(
            type='mmsynssl.TransferBackbone', network=network, out_indices=None
        )
    mean, std = (
        [round(255 * value, 5) for value in buffer.flatten().tolist()]
        for buffer in buffers
    )
    model = dict(
        backbone=network,
        data_preprocessor=dict(mean=mean, std=std, to_rgb=True),
    )
    torch.save(
        dict(
            state_dict=dict(saved_module.state_dict(prefix='backbone.')),
            meta=dict(settings=dict(model=model)),
        ),
        path,
    )
    text = templates.OPENMMLAB.format(
        weights=str(final_path.absolute()),
        mean=mean,
        std=std,
        network=pprint.pformat(network, sort_dicts=False),
    )
    _write_loader(path, 'openmmlab', text)
    return load_backbone(path)


def _export_onnx(
    backbone: TransferBackbone, path: Path, final_path: Path
) -> FeatureExtractor:
    has_local_contrast = bool(backbone.local_contrast)

    class TraceableBackbone(nn.Module):
        """The backbone without its data-dependent branches."""

        def __init__(self) -> None:
            super().__init__()
            self.backbone = backbone

        def forward(self, images: Tensor) -> tuple[Tensor, ...]:
            inputs = _standardize(backbone, images)
            if has_local_contrast:
                inputs = equalize_contrast(inputs)
            return tuple(self.backbone.network(inputs))

    dynamic = torch.export.Dim.DYNAMIC
    torch.onnx.export(
        TraceableBackbone().eval(),
        (torch.rand(2, 3, 224, 256),),
        path,
        input_names=['images'],
        output_names=backbone.out_names,
        dynamic_shapes=[{0: dynamic, 2: dynamic, 3: dynamic}],
        external_data=False,
        verbose=False,
    )
    session = load_session(path)
    return lambda images: [
        torch.from_numpy(x)
        for x in session.run(None, dict(images=images.numpy()))
    ]


# Each writes to a temporary `path`, and loads the result in its library.
WRITERS = dict(
    openmmlab=_export_openmmlab,
    torchvision=_export_torchvision,
    timm=_export_timm,
    onnx=_export_onnx,
)


# The writer of a whole model, and the input that its result takes.
_MODEL_WRITERS = dict(
    onnx=(export_onnx_model, _ONNX_INPUT),
    compact=(export_compact_checkpoint, 'any image, through Inferencer'),
)


def _compute_relative_error(
    expected: Sequence[Tensor], actual: Sequence[Tensor]
) -> float:
    if [x.shape for x in expected] != [x.shape for x in actual]:
        return float('inf')
    errors = [
        (x - y).abs().max() / x.abs().max().clamp(min=1)
        for x, y in zip(expected, actual)
    ]
    return float(torch.stack(errors).max())


def _check_library(library: str) -> None:
    if library not in WRITERS:
        raise UserError(
            f'Export to one of {", ".join(WRITERS)}, not {library!r}.'
        )
    packages = _REQUIRED_PACKAGES.get(library, ())
    for name in packages:
        if importlib.util.find_spec(name) is None:
            raise UserError(
                f'Exporting to {library} needs {name}. Run: {PIP} install '
                f'{" ".join(packages)}'
            )


def export_backbone(
    checkpoint: PathLike, to: str, out: PathLike
) -> ExportResult:
    """Write a checkpoint's backbone for another library.

    The result is first loaded in that library. Nothing is written unless its
    features match the checkpoint's within ``TOLERANCE``.

    Args:
        checkpoint: A checkpoint file or work directory.
        to: ``openmmlab``, ``torchvision``, ``timm`` or ``onnx``.
        out: The path of the weights. An earlier export at this path is
            replaced, together with its loaders.

    Returns:
        The written paths, the required preprocessing and the measured error.

    Raises:
        UserError: The library cannot represent the network, or ``out`` or its
            loader would overwrite a checkpoint or a user's file.
    """
    source, out = find_model_checkpoint(checkpoint), Path(out)
    _check_library(to)
    check_output_paths(source, out, to)
    backbone = load_backbone(source)
    images = load_calibration_images(count=3, size=131).contiguous()
    with torch.no_grad():
        expected = backbone(images)
    _fold_grayscale(backbone)

    with tempfile.TemporaryDirectory() as directory:
        extract = WRITERS[to](backbone, Path(directory, out.name), out)
        with torch.no_grad():
            error = _compute_relative_error(expected, extract(images))
        if not error <= TOLERANCE:
            raise UserError(
                f'In {to}, the network of {source} would give other features '
                f'(relative error {error:.2g}), so nothing was written. '
                'Export it to openmmlab, which keeps its strides and '
                'dilations.'
            )
        deleted_paths = publish_outputs(Path(directory), out)
    description = _ONNX_INPUT
    if to != 'onnx':
        mean, std = backbone.preprocessing.mean, backbone.preprocessing.std
        description = f'RGB in [0, 1], minus mean {mean}, divided by std {std}'
    return ExportResult(
        out, get_loader_path(out, to), deleted_paths, description, error
    )


def _is_task_checkpoint(checkpoint: PathLike) -> bool:
    """Return whether training wrote a checkpoint, and not pre-training."""
    with suppress(UserError):
        content = read_checkpoint(find_model_checkpoint(checkpoint), 'meta')
        config = content.get('meta', {}).get('settings', {})
        return 'type' in config.get('model', {}) and not is_pretraining(config)
    return False


def export_checkpoint(
    checkpoint: PathLike, to: str, out: PathLike, scope: str | None = None
) -> ExportResult:
    """Write a checkpoint's whole model or its backbone for another library.

    Args:
        checkpoint: A checkpoint file or work directory.
        to: The library, as for ``export_backbone``, or ``compact`` for a small
            checkpoint of a task's whole model.
        out: The path of the weights.
        scope: ``'model'``, which only ``onnx`` and ``compact`` support, or
            ``'backbone'``. The default is ``'model'`` for a task's checkpoint
            in those.

    Returns:
        The written paths, the required preprocessing and the measured error.

    Raises:
        UserError: As ``export_backbone`` and ``export_onnx_model`` do.
    """
    is_task = to in _MODEL_WRITERS and _is_task_checkpoint(checkpoint)
    scope = scope or ('model' if is_task or to == 'compact' else 'backbone')
    if scope == 'backbone':
        return export_backbone(checkpoint, to, out)
    if scope != 'model' or to not in _MODEL_WRITERS:
        raise UserError(
            f'--scope {scope} does not apply to {to}. Use --to onnx --scope '
            'model, or --scope backbone.'
        )
    source, out = find_model_checkpoint(checkpoint), Path(out)
    if to == 'onnx':
        _check_library(to)
    elif not is_task:
        raise UserError(
            f"{source} is not a task's checkpoint, which --to compact needs. "
            'Export its backbone with --to openmmlab.'
        )
    check_output_paths(source, out, to)
    inferencer = Inferencer(source, 'cpu')
    write_model, description = _MODEL_WRITERS[to]
    with tempfile.TemporaryDirectory() as directory:
        error, names = write_model(inferencer, Path(directory, out.name))
        deleted_paths = publish_outputs(Path(directory), out)
    return ExportResult(out, None, deleted_paths, description, error, names)

"""Strict weight loading: no tensor keeps its initial value unnoticed.

MMEngine only logs tensors that are missing or have another shape, so a wrong
prefix trains on random weights (mmselfsup issue 330).
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from mmsynssl.compat.checkpoints import format_path_with_hash
from mmsynssl.utils import UserError

ALLOW_MISSING_HINT = (
    'To exempt some tensors, list their names in `allow_missing` of a '
    '`Pretrained` init_cfg.'
)
_COMMON_PREFIXES = '', 'backbone.', 'module.', 'module.backbone.'
# Dense tasks add a normalization layer to each output of a Swin, ConvNeXt, ViT
# or similar backbone. Classification checkpoints do not have these layers.
_OUTPUT_NORM = re.compile(r'((norm|ln)\d*|norm_list\.\d+)\.(weight|bias)')
# By class name, the tensors that the published checkpoints do not have.
_NEW_TENSORS = dict(
    DetectoRS_ResNet=r'.*\.rfp_conv\.',
    MAE=r'.*\.(gamma_[12]|relative_position_bias_table)$',
    PIDNet=r'(?!stem\.|i_branch_layers\.)',
    SwinTransformerV2=r'.*\.relative_coords_table$',
)


def _matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(re.match(pattern, name) for pattern in patterns)


def _format_missing(
    module: nn.Module,
    missing_names: Sequence[str],
    source: str,
    source_names: Iterable[str],
) -> str:
    examples = ', '.join(list(source_names)[:3])
    examples = examples and f' Its names look like {examples}.'
    return (
        f'{source} lacks, or has another shape for, {len(missing_names)} of '
        f'the {len(module.state_dict())} tensors of {type(module).__name__}, '
        f'such as {", ".join(missing_names[:3])}.{examples} Check that the '
        'checkpoint and its prefix belong to this model, and that its names '
        f'are converted to those of this library. {ALLOW_MISSING_HINT}'
    )


def require_tensors(
    module: nn.Module,
    weights: Mapping[str, Tensor],
    source: str,
    allow_missing: Sequence[str] = (),
) -> dict[str, Tensor]:
    """Select the entries of a state dict that ``module`` needs.

    Args:
        module: The module that will load the result.
        weights: The state dict. It may have additional entries.
        source: The path or URL of ``weights``, for the error message.
        allow_missing: Regular expressions that match the start of names
            which may keep their initial values.

    Returns:
        The entries whose name and shape match a tensor of ``module``.

    Raises:
        UserError: Any other tensor of ``module`` is missing or has another
            shape, or no tensor matches at all.
    """
    expected = module.state_dict()
    found = {
        name: weights[name]
        for name, tensor in expected.items()
        if name in weights and weights[name].shape == tensor.shape
    }
    missing_names = [
        name
        for name in expected
        if name not in found
        and not name.endswith('num_batches_tracked')
        and not _matches_any(name, allow_missing)
    ]
    if missing_names or (expected and not found):
        missing_names = missing_names or list(expected)
        raise UserError(
            _format_missing(module, missing_names, source, weights)
        )
    return found


class LoadRecord:
    """The tensors that state dicts have supplied to a module tree.

    The record is taken in ``load_state_dict`` pre-hooks. It therefore covers
    every loading function, and follows a module's own key conversion and
    resizing of position embeddings.
    """

    def __init__(self) -> None:
        self._tensors: dict[tuple[nn.Module, str], Tensor] = {}
        self._surplus_indices: dict[nn.Module, str] = {}

    @contextmanager
    def watch(self, root: nn.Module) -> Iterator[None]:
        """Record all that is loaded into ``root`` inside the block.

        A tensor of another shape is dropped, and so counts as missing.
        """
        with ExitStack() as hooks:
            for module in root.modules():
                hooks.enter_context(
                    module.register_load_state_dict_pre_hook(self._record)
                )
            yield

    def _record(
        self, module: nn.Module, state_dict: dict, prefix: str, *args: Any
    ) -> None:
        for name, tensor in (
            *module.named_parameters(recurse=False, remove_duplicate=False),
            *module.named_buffers(recurse=False, remove_duplicate=False),
        ):
            loaded = state_dict.get(prefix + name)
            if getattr(loaded, 'shape', None) == tensor.shape:
                self._tensors[module, name] = state_dict[prefix + name]
            else:
                state_dict.pop(prefix + name, None)
        if isinstance(module, nn.ModuleList | nn.Sequential):
            for key in state_dict:
                index = key.removeprefix(prefix).partition('.')[0]
                if index.isdigit() and not hasattr(module, index):
                    self._surplus_indices.setdefault(module, index)

    def get_loaded_tensors(self, module: nn.Module) -> dict[str, Tensor]:
        """Return the recorded values of the state dict of ``module``."""
        submodules = dict(module.named_modules(remove_duplicate=False))
        loaded = {}
        for name in module.state_dict():
            path, _, attribute = name.rpartition('.')
            key: Any = submodules.get(path), attribute
            # BatchNorm inserts this counter into a state dict that lacks it.
            if key in self._tensors and attribute != 'num_batches_tracked':
                loaded[name] = self._tensors[key]
        return loaded

    def find_missing_names(
        self, module: nn.Module, allow_missing: Sequence[str]
    ) -> list[str]:
        """Return the tensors of ``module`` that should have been loaded.

        Args:
            module: The watched module, or one of its submodules.
            allow_missing: Regular expressions of exempt names. Integer buffers
                and new output normalization layers are always exempt.
        """
        loaded = self.get_loaded_tensors(module)
        loaded_layers = {name.rpartition('.')[0] for name in loaded}
        patterns = [*allow_missing] + [
            _NEW_TENSORS[cls.__name__]
            for cls in type(module).__mro__
            if cls.__name__ in _NEW_TENSORS
        ]
        return [
            name
            for name, tensor in module.state_dict().items()
            if name not in loaded
            and torch.is_tensor(tensor)
            and tensor.is_floating_point()
            and not _matches_any(name, patterns)
            and not (
                _OUTPUT_NORM.fullmatch(name)
                and name.rpartition('.')[0] not in loaded_layers
            )
        ]

    def require_complete(
        self,
        module: nn.Module,
        source: str,
        allow_missing: Sequence[str],
        source_names: Iterable[str] = (),
    ) -> None:
        """Raise a ``UserError`` unless ``module`` was loaded completely.

        A deeper checkpoint, such as Swin-S for Swin-T, has every tensor of the
        module. It is rejected because blocks in its middle would be skipped;
        omitting the final blocks or stages is allowed.

        Args:
            module: The watched module, or one of its submodules.
            source: The path or URL of the checkpoint, for the error message.
            allow_missing: Regular expressions of exempt names.
            source_names: The checkpoint's keys, for the error message.
        """
        loaded = self.get_loaded_tensors(module)
        missing_names = self.find_missing_names(module, allow_missing)
        if missing_names or not loaded:
            missing_names = missing_names or list(module.state_dict())
            raise UserError(
                _format_missing(module, missing_names, source, source_names)
            )
        matrix_names = [name for name in loaded if loaded[name].ndim > 1]
        for path, container in module.named_modules():
            index = self._surplus_indices.get(container)
            if (
                index is not None
                and path
                and matrix_names
                and not matrix_names[-1].startswith(f'{path}.')
                and not _matches_any(f'{path}.{index}.', allow_missing)
            ):
                raise UserError(
                    f'{source} has the block {path}.{index}, which this '
                    f'{type(module).__name__} lacks, so it belongs to a '
                    'deeper network. Use a checkpoint and a config of the '
                    f'same depth. {ALLOW_MISSING_HINT}'
                )

    @torch.no_grad()
    def restore_overwritten(
        self, module: nn.Module, allow_missing: Sequence[str]
    ) -> None:
        """Undo any initialization that has followed loading.

        Args:
            module: The watched module, or one of its submodules.
            allow_missing: Regular expressions of names to leave unchanged.
        """
        tensors = module.state_dict()
        for name, loaded in self.get_loaded_tensors(module).items():
            if not _matches_any(name, allow_missing):
                tensors[name].copy_(loaded)


def get_state_dict(checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
    """Return the model's tensors from a loaded checkpoint.

    Args:
        checkpoint: A state dict, or a dict with one under ``state_dict``
            (OpenMMLab) or ``model`` (Swin, DeiT, MAE).
    """
    for key in 'state_dict', 'model':
        if isinstance(checkpoint.get(key), Mapping):
            checkpoint = checkpoint[key]
            break
    return {k: v for k, v in checkpoint.items() if isinstance(v, Tensor)}


def select_by_prefix(
    tensors: Mapping[str, Tensor], prefix: str
) -> dict[str, Tensor]:
    """Return the ``tensors`` whose names start with ``prefix``, without it."""
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }


def load_pretrained(
    module: nn.Module,
    checkpoint: str,
    prefix: str | None = None,
    allow_missing: Sequence[str] = (),
) -> None:
    """Load every tensor of ``module`` from a checkpoint.

    Args:
        module: The module to load into.
        checkpoint: A file, work directory or URL.
        prefix: The prefix of the module's names in the checkpoint. By default,
            the common prefix that matches the most names.
        allow_missing: Regular expressions that match the start of names
            which may keep their initial values.

    Raises:
        UserError: The checkpoint does not match ``module``, which may then be
            partly loaded. See ``LoadRecord.require_complete``.
    """
    from mmengine.logging import print_log
    from mmengine.runner import CheckpointLoader

    weights = get_state_dict(
        CheckpointLoader.load_checkpoint(checkpoint, 'cpu')
    )
    if prefix is None:
        names = module.state_dict()
        prefix = max(
            _COMMON_PREFIXES,
            key=lambda start: sum(start + name in weights for name in names),
        )
    elif prefix and not prefix.endswith('.'):
        prefix += '.'
    selected = select_by_prefix(weights, prefix)
    if not selected:
        prefixes = sorted({name.partition('.')[0] for name in weights})
        raise UserError(
            f'No name in {checkpoint} has the prefix {prefix!r}. They start '
            f'with {", ".join(prefixes[:8])}. Correct or remove `prefix`.'
        )
    record = LoadRecord()
    with record.watch(module):
        module.load_state_dict(selected, strict=False)
    record.require_complete(module, checkpoint, allow_missing, selected)
    print_log(
        f'Loaded {len(record.get_loaded_tensors(module))} tensors from '
        f'{format_path_with_hash(checkpoint)}',
        'current',
    )

"""Checkpoints that refer to a timm model for the tensors they share with it.

``meta['base_weights']`` has the model's ``source``, the ``names`` of its
tensors by their names in the state dict, and the ``sha256`` of their values.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from mmsynssl.utils import UserError

BASE_WEIGHTS_KEY = 'base_weights'


def _hash_tensors(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].float().numpy().tobytes())
    return digest.hexdigest()


def describe_base_weights(
    state_dict: Mapping[str, Tensor], base: Mapping[str, Tensor], source: str
) -> dict[str, Any]:
    """Find the tensors of a backbone that training has left unchanged.

    Args:
        state_dict: The tensors of a model with a ``TransferBackbone``.
        base: The tensors of the timm model from which that backbone began.
        source: The name or directory of that model.

    Returns:
        The value of ``meta['base_weights']``.
    """
    names = {}
    for name, tensor in state_dict.items():
        base_name = name.removeprefix('backbone.network.')
        base_name = base_name.removeprefix('timm_model.')
        if base_name in base and tensor.equal(base[base_name].to(tensor)):
            names[name] = base_name
    digest = _hash_tensors({key: base[name] for key, name in names.items()})
    return dict(source=source, names=names, sha256=digest)


def select_base_weights(
    description: Mapping[str, Any], base: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Return the tensors that a checkpoint omits, by their names in it.

    Args:
        description: The checkpoint's ``meta['base_weights']``.
        base: The tensors of the model that it names.

    Raises:
        UserError: If they are not the tensors that it was trained with.
    """
    names = description['names']
    tensors = {key: base[name] for key, name in names.items() if name in base}
    if _hash_tensors(tensors) != description['sha256']:
        raise UserError(
            f'The checkpoint needs the weights of {description["source"]}, '
            'and the local copy has other values. Delete that copy from the '
            'Hugging Face cache, or restore the original file.'
        )
    return tensors

"""mmpretrain's BLIP fails to import with a current ``transformers``.

The imports of ``mmpretrain.models`` and ``mmdet.models`` then fail too.
"""

from typing import Any


def disable_models(module: Any) -> None:
    """Make mmpretrain register placeholders for its multimodal models."""
    module.WITH_MULTIMODAL = False

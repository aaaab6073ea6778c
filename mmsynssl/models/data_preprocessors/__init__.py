"""Preprocessing that runs on the device and is stored in checkpoints."""

from mmsynssl.models.data_preprocessors.normalizer import (
    Normalizer,
    equalize_contrast,
)
from mmsynssl.models.data_preprocessors.views import ViewPreprocessor

__all__ = ['Normalizer', 'ViewPreprocessor', 'equalize_contrast']

"""Training, testing, model loading and inference from Python."""

from mmsynssl.apis.inference import Inferencer
from mmsynssl.apis.loading import load_encoder, load_model
from mmsynssl.apis.prediction import predict_files
from mmsynssl.apis.training import test, train
from mmsynssl.config.loading import load_config

__all__ = [
    'Inferencer',
    'load_config',
    'load_encoder',
    'load_model',
    'predict_files',
    'test',
    'train',
]

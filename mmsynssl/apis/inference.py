"""Prediction for images in memory, by any trained model."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch
from mmengine import DefaultScope
from mmengine.device import get_device

from mmsynssl.apis.field_of_view import read_exif_fov
from mmsynssl.apis.loading import (
    get_stored_config,
    restore_model,
    sanitize_config,
)
from mmsynssl.apis.predictors.base import Prediction, Predictor, Sample
from mmsynssl.apis.predictors.multi_task import MultiTaskPredictor
from mmsynssl.apis.video import is_video_path, read_video_frames
from mmsynssl.apis.work_directory import find_model_checkpoint
from mmsynssl.compat.checkpoints import read_checkpoint
from mmsynssl.config.loading import get_pipeline
from mmsynssl.engine.device import check_gpu
from mmsynssl.geometry.cameras import check_fov, compute_horizontal_fov
from mmsynssl.models import MultiTaskSSL, merge_adapters
from mmsynssl.ops.conv_dispatch import use_fast_convolutions
from mmsynssl.utils import UserError
from mmsynssl.utils.files import PathLike
from mmsynssl.utils.images import MAX_PIXELS, read_image
from mmsynssl.visualization.predictions import ClassStyle

ImageSource = str | os.PathLike | np.ndarray

# The library of each supported base class. Matching their names avoids the
# import of libraries that the model does not use.
_LIBRARIES = dict(
    EncoderDecoder='mmseg', BaseDetector='mmdet', BaseClassifier='mmpretrain'
)


def unwrap_student(model: Any) -> Any:
    """Return the student of a ``PseudoLabel`` model, or else ``model``."""
    if isinstance(model, MultiTaskSSL):
        return model
    return getattr(model, 'student', model)


def has_dense_head(model: Any) -> bool:
    """Return whether ``model`` predicts dense maps."""
    model = unwrap_student(model)
    if isinstance(model, MultiTaskSSL):
        return bool(model.targets)
    return hasattr(model, 'decode_head')


def build_predictor(
    model: Any, config: Mapping[str, Any], source: PathLike
) -> Predictor:
    """Build the predictor of a model that was restored from a checkpoint.

    Args:
        model: A pre-training model, segmentor, detector, classifier or
            ``PseudoLabel``, in evaluation mode and on its device.
        config: The config stored in the checkpoint.
        source: The checkpoint's path, for error messages.

    Returns:
        The predictor.

    Raises:
        UserError: If the model has no task head or no test pipeline.
    """
    model = unwrap_student(model)
    if isinstance(model, MultiTaskSSL) and model.targets:
        return MultiTaskPredictor(model)
    libraries = [_LIBRARIES.get(cls.__name__) for cls in type(model).__mro__]
    if not (library := next(filter(None, libraries), None)):
        raise UserError(
            f'{source} was trained without depth, normal, contour, '
            'segmentation, detection or classification heads, so it has '
            'nothing to predict. `load_encoder` gives its features.'
        )
    loader = config.get('test_dataloader') or config.get('val_dataloader')
    if not loader:
        raise UserError(
            f'The config in {source} has no test_dataloader, so its test '
            'pipeline is unknown. Train with a test_dataloader.'
        )
    scope = config.get('default_scope') or library
    pipeline = sanitize_config(
        dict(_scope_=scope, pipeline=get_pipeline(loader)), source
    ).pipeline
    with DefaultScope.overwrite_default_scope(scope):
        if hasattr(model, 'compute_maps'):
            from mmsynssl.apis.predictors.geometry import GeometryPredictor

            return GeometryPredictor(model, pipeline)
        if library == 'mmseg':
            from mmsynssl.apis.predictors.segmentor import SegmentorPredictor

            return SegmentorPredictor(model, pipeline)
        if library == 'mmdet':
            from mmsynssl.apis.predictors.detector import DetectorPredictor

            search = loader['dataset'].get('search')
            return DetectorPredictor(model, pipeline, search)
        from mmsynssl.apis.predictors.classifier import ClassifierPredictor

        return ClassifierPredictor(model, pipeline)


def _get_class_style(
    metainfo: Mapping[str, Any], output_names: Sequence[str]
) -> ClassStyle:
    """Return the classes of the training dataset, if the outputs use them."""
    if 'semantic' in output_names and metainfo.get('families'):
        return ClassStyle(['other', *metainfo['families']])
    if {'seg', 'labels'}.isdisjoint(output_names):
        return ClassStyle()
    names = metainfo.get('classes') or ()
    # mmdet also accepts the name of a palette.
    palette: Any = metainfo.get('palette')
    return ClassStyle(
        [names] if isinstance(names, str) else list(map(str, names)),
        palette if np.shape(palette)[1:] == (3,) else (),
    )


def _select_device(device: str | torch.device | None) -> torch.device:
    if device is None:
        check_gpu()
        return torch.device(get_device())
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, RuntimeError) as error:
        reason = str(error).partition('\n')[0]
        raise UserError(
            f'Cannot use device={device!r}: {reason}. Pass device=None to '
            'select one automatically.'
        ) from error


def _load_image(source: ImageSource) -> np.ndarray:
    """Return the (H, W, 3) RGB uint8 array that a path or an array gives."""
    if isinstance(source, str | os.PathLike):
        if is_video_path(source):
            raise UserError(
                f'{source} is a video. Iterate over `predict_video(path)`.'
            )
        return read_image(Path(source).expanduser())
    description = f'an object of type {type(source).__name__}'
    if isinstance(source, np.ndarray):
        is_rgb = source.dtype == np.uint8 and source.shape[2:] == (3,)
        if is_rgb and 0 < source.size <= 3 * MAX_PIXELS:
            return source
        description = f'a {source.dtype} array of shape {source.shape}'
    raise UserError(
        f'Cannot predict {description}. Pass a path, an H x W x 3 RGB uint8 '
        f'array of up to {MAX_PIXELS:,} pixels, or a list of those.'
    )


class Inferencer:
    """Predicts with the model of a checkpoint, at each image's own size.

    It applies the preprocessing that the checkpoint was tested with. A
    prediction is a dict of NumPy arrays, whose keys depend on the model:

    - ``depth``: (H, W) float32 z in meters.
    - ``normal``: (H, W, 3) float32 unit vectors in the camera frame.
    - ``contour``: (H, W) float32 probabilities.
    - ``seg``, or ``semantic`` for pre-training: (H, W) class indices.
    - For a detector, (K, 4) ``boxes`` as x1, y1, x2, y2 in pixels, and their
      (K,) ``labels`` and ``scores``, in descending order of score. With
      instance masks, also their (K, H, W) boolean ``masks``.
    - For a classifier, the (C,) ``scores`` of all classes, and the predicted
      ``labels``: one, or any number for a multi-label head.

    Args:
        checkpoint: A checkpoint file, a work directory or ``geometry-small``.
        device: A torch device. The default is the GPU, if there is one.

    Attributes:
        model: The network, in evaluation mode and with its adapters merged.
        device: The device that it runs on.
        checkpoint_path: The file that it was loaded from.
        classes: The class names by index; empty if there are none.
        output_names: The keys of a prediction.
        batch_size: The maximum number of images in a batch.

    Raises:
        UserError: If the checkpoint cannot be loaded or has no task head.
    """

    batch_size = 8

    def __init__(
        self, checkpoint: PathLike, device: str | torch.device | None = None
    ) -> None:
        self.device = _select_device(device)
        path = self.checkpoint_path = find_model_checkpoint(checkpoint)
        content = read_checkpoint(path)
        model = unwrap_student(restore_model(content, path))
        merge_adapters(model)
        self.model = model.to(self.device)
        config = get_stored_config(content, path)
        self.predictor = build_predictor(self.model, config, path)
        self.output_names = self.predictor.output_names
        self.predictor.style = _get_class_style(
            content['meta'].get('dataset_meta') or {}, self.output_names
        )
        self.classes = list(self.predictor.style.names)

    def infer_fov(
        self, size: Sequence[int], path: PathLike | None = None
    ) -> float:
        """Return the horizontal field of view of an image, in degrees.

        It follows from the 35 mm equivalent focal length in the file's EXIF
        data. Without one, the longer edge spans the model's ``fov``, or 60.

        Args:
            size: The (height, width) of the upright image.
            path: Its file, if it has one.
        """
        fov = path and read_exif_fov(Path(path).expanduser(), size)
        return fov or compute_horizontal_fov(
            (size[1], size[0]), self.predictor.default_fov
        )

    def _preprocess(self, source: ImageSource, fov: float | None) -> Sample:
        sample = self.predictor.preprocess_image(_load_image(source))
        if not self.predictor.uses_fov:
            return sample
        path = None if isinstance(source, np.ndarray) else source
        return sample._replace(fov=fov or self.infer_fov(sample.size, path))

    def _iterate_predictions(
        self, sources: Iterable[ImageSource], fov: float | None
    ) -> Iterator[Prediction]:
        if fov is not None:
            check_fov(fov)
        samples = (self._preprocess(source, fov) for source in sources)
        while batch := list(islice(samples, self.batch_size)):
            with use_fast_convolutions(self.device.type == 'cpu'):
                predictions = self.predictor.predict(batch)
            yield from predictions

    @overload
    def __call__(
        self, images: ImageSource, fov: float | None = None
    ) -> Prediction: ...

    @overload
    def __call__(
        self, images: list | tuple, fov: float | None = None
    ) -> list[Prediction]: ...

    def __call__(self, images: Any, fov: float | None = None) -> Any:
        """Predict one image, or a list of images in batches.

        Args:
            images: The path of an image, an (H, W, 3) RGB uint8 array, or a
                list of those, whose sizes may differ.
            fov: Their horizontal field of view in degrees, which only a
                geometry model uses. The default is that of ``infer_fov``.

        Returns:
            The prediction, or the list of predictions.

        Raises:
            UserError: If a file is unreadable or an array has another format.
        """
        if isinstance(images, list | tuple):
            return list(self._iterate_predictions(images, fov))
        return next(self._iterate_predictions([images], fov))

    def predict_video(
        self, path: PathLike, fov: float | None = None
    ) -> Iterator[Prediction]:
        """Yield the prediction of each frame of a video file.

        Args:
            path: The file.
            fov: The horizontal field of view, as for an image.

        Raises:
            UserError: If OpenCV cannot decode the file.
        """
        return self._iterate_predictions(read_video_frames(path), fov)

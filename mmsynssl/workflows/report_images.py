"""The visualizations of a trained model in a report."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps

from mmsynssl.apis.inference import (
    build_predictor,
    has_dense_head,
    unwrap_student,
)
from mmsynssl.apis.loading import restore_model
from mmsynssl.datasets import PhotoDataset, SyntheticViewDataset
from mmsynssl.models import Encoder, MultiTaskSSL
from mmsynssl.utils import UserError
from mmsynssl.utils.files import PathLike
from mmsynssl.utils.images import read_image
from mmsynssl.visualization import Run, draw_contact_sheet
from mmsynssl.visualization.charts import draw_filters, plot_domains
from mmsynssl.workflows.browse import draw_dataset_samples

_PREDICTION_COUNT = 6
_EMBEDDED_IMAGE_COUNT = 96
_MAX_IMAGE_SIZE = 640


def _space_indices(total: int, count: int) -> list[int]:
    return np.linspace(0, total - 1, min(count, total), dtype=int).tolist()


@torch.no_grad()
def _extract_features(
    encoder: Encoder, images: Iterable[np.ndarray]
) -> np.ndarray:
    """Return the last stage's mean over each center crop, as N x D."""
    size = encoder.input_size, encoder.input_size
    crops = np.stack(
        [np.asarray(ImageOps.fit(Image.fromarray(x), size)) for x in images]
    )
    batches = torch.from_numpy(crops).permute(0, 3, 1, 2).split(16)
    device = encoder.normalizer.mean.device
    means = [encoder(x.to(device) / 255)[-1].mean((2, 3)) for x in batches]
    return torch.cat(means).cpu().numpy()


def _get_first_filters(model: Any) -> torch.Tensor | None:
    """Return the first convolution's weights, summed if inputs are gray."""
    modules = list(model.modules())
    first = next((m for m in modules if isinstance(m, torch.nn.Conv2d)), None)
    if first is None or first.in_channels != 3:
        return None
    is_gray = any(getattr(module, 'grey', False) for module in modules)
    return first.weight.sum(1, keepdim=True) if is_gray else first.weight


class ModelVisualizer:
    """Visualizes any number of models on the same real images.

    Args:
        image_directory: The real images. By default, ten samples.
    """

    def __init__(self, image_directory: PathLike | None) -> None:
        self.dataset = PhotoDataset(image_directory)

    @cached_property
    def real_images(self) -> list[np.ndarray]:
        """Evenly spaced images of the directory, reduced in size."""
        images = []
        for index in _space_indices(len(self.dataset), _EMBEDDED_IMAGE_COUNT):
            pixels = read_image(self.dataset.get_path(index), _MAX_IMAGE_SIZE)
            image = Image.fromarray(pixels)
            image.thumbnail((_MAX_IMAGE_SIZE, _MAX_IMAGE_SIZE))
            images.append(np.array(image))
        return images

    def draw_checkpoint(
        self, run: Run, checkpoint: Mapping[str, Any], path: Path
    ) -> None:
        """Add a model's visualizations to ``run``, or a note if that fails.

        Args:
            run: The entry of the report, which is modified.
            checkpoint: The content of the checkpoint.
            path: Its file, for error messages.
        """
        try:
            meta, images = checkpoint.get('meta', {}), self.real_images
            model = unwrap_student(restore_model(checkpoint, path))
            if has_dense_head(model):
                predictor = build_predictor(model, meta['settings'], path)
                indices = _space_indices(len(images), _PREDICTION_COUNT)
                images = [images[index] for index in indices]
                rows = [predictor.draw(x, predictor(x)) for x in images]
                sheet = draw_contact_sheet(rows, min(140, 560 // len(rows[0])))
                run.images['Predictions on real images'] = sheet
            if (filters := _get_first_filters(model)) is not None:
                run.images['First-layer filters'] = draw_filters(filters)
            if isinstance(model, MultiTaskSSL):
                self._draw_domains(run, model, meta['dataset_meta'])
        except UserError as error:
            cause = str(error).partition('. ')[0].rstrip('.')
            run.notes.append(f'Some visualizations are omitted: {cause}.')

    def _draw_domains(
        self, run: Run, model: MultiTaskSSL, dataset_meta: Mapping[str, Any]
    ) -> None:
        dataset = SyntheticViewDataset(dataset_meta['data_root'])
        indices = _space_indices(len(dataset), _EMBEDDED_IMAGE_COUNT)
        domains = (
            (dataset[index]['img'][0] for index in indices),
            self.real_images,
        )
        features = [_extract_features(model.get_encoder(), x) for x in domains]
        caption = (
            "Synthetic and real images, on the last stage's first two "
            'principal components'
        )
        run.images[caption] = plot_domains(*features)
        sheet = draw_dataset_samples(dataset, count=4)
        run.images['Synthetic pairs and their labels'] = sheet

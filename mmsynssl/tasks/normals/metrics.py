"""Angular errors, pooled over all valid pixels of a dataset."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmengine.dist import all_gather_object, get_dist_info
from mmengine.evaluator import BaseMetric

from mmsynssl.geometry import compute_angular_error, normalize_vectors
from mmsynssl.registry import METRICS
from mmsynssl.tasks.normals.transforms import NORMAL_KEY
from mmsynssl.utils import UserError

THRESHOLDS = 11.25, 22.5, 30
# A power of two, so that every threshold is exactly the edge of a bin.
_BINS_PER_DEGREE = 256


class AngularErrorHistogram:
    """Statistics of any number of angles, in constant memory.

    The median is accurate to 0.002 degrees, and the other scores are exact.
    """

    def __init__(self) -> None:
        self.counts = np.zeros(180 * _BINS_PER_DEGREE + 1, np.int64)
        self.sums = np.zeros(2)

    def add_errors(self, errors: np.ndarray) -> None:
        """Add a one-dimensional array of angles in degrees."""
        bins = (errors * _BINS_PER_DEGREE).astype(np.intp)
        self.counts += np.bincount(bins, minlength=len(self.counts))
        self.sums += errors.sum(), errors @ errors

    def merge_histogram(self, other: 'AngularErrorHistogram') -> None:
        """Add the angles of ``other``."""
        self.counts += other.counts
        self.sums += other.sums

    def compute_scores(self) -> dict[str, float]:
        """Return the mean, median, RMSE and percentages below thresholds."""
        cumulative_counts = self.counts.cumsum()
        total = int(cumulative_counts[-1])
        median_bins = np.searchsorted(
            cumulative_counts, [(total + 1) // 2, total // 2 + 1]
        )
        percentages = 100 * cumulative_counts / total
        return dict(
            mean=float(self.sums[0] / total),
            median=float((median_bins.mean() + 0.5) / _BINS_PER_DEGREE),
            rmse=float(np.sqrt(self.sums[1] / total)),
            **{
                f'within_{threshold}': float(
                    percentages[int(threshold * _BINS_PER_DEGREE) - 1]
                )
                for threshold in THRESHOLDS
            },
        )


@METRICS.register_module()
class NormalMetric(BaseMetric):
    """Angular errors of surface normals, over all valid pixels of a dataset.

    The keys are ``<ground_truth>/<mask>/<metric>``, where the dataset's
    ``metainfo`` gives the first two names. The metrics are ``mean``,
    ``median`` and ``rmse`` in degrees, and ``within_11.25``, ``within_22.5``
    and ``within_30`` in percent. Each of the dataset's ``regions`` that has
    valid pixels is also scored, as ``<mask>+<region>``.

    Args:
        **kwargs: The arguments of MMEngine's ``BaseMetric``.

    Attributes:
        protocol: The (width, height) of the scored maps, for ``scores.json``.
    """

    default_prefix = ''

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._reset_state()

    def _reset_state(self) -> None:
        self.histograms: defaultdict[str, AngularErrorHistogram] = defaultdict(
            AngularErrorHistogram
        )
        self.sample_count = 0
        self.sizes: set[tuple[int, int]] = set()
        # A rank's last sample may be padding from the sampler, so a sample
        # is counted only when the next one arrives.
        self.pending_errors: dict[str, np.ndarray] = {}

    def _flush_pending_errors(self) -> None:
        for name, errors in self.pending_errors.items():
            if errors.size:
                self.histograms[name].add_errors(errors)

    def _compute_errors(
        self, sample: Mapping[str, Any]
    ) -> dict[str, np.ndarray]:
        target, prediction = (
            sample[key]['data'].permute(1, 2, 0).cpu().numpy()
            for key in (NORMAL_KEY, 'pred_normal_map')
        )
        if target.shape != prediction.shape:
            raise UserError(
                "Normals are scored at the image's size. In the test "
                'pipeline, put LoadNormals after the resize.'
            )
        self.sizes.add(target.shape[1::-1])
        valid = target.any(-1)
        errors = compute_angular_error(
            *(
                normalize_vectors(x[valid].astype(float))
                for x in (target, prediction)
            )
        )
        if not np.isfinite(errors).all():
            raise UserError(
                f'The normals predicted for {sample.get("img_path")} are not '
                'finite. Train again at a lower learning rate.'
            )
        metainfo = self.dataset_meta
        name = f'{metainfo["ground_truth"]}/{metainfo["mask"]}'
        errors_by_name = {name: errors}
        if 'gt_sem_seg' in sample:
            classes = sample['gt_sem_seg']['data'][0].cpu().numpy()[valid]
            for region, value in metainfo.get('regions', {}).items():
                errors_by_name[f'{name}+{region}'] = errors[classes == value]
        return errors_by_name

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            self._flush_pending_errors()
            self.pending_errors = self._compute_errors(sample)
            self.sample_count += 1

    def compute_metrics(self, results: list) -> dict[str, float]:
        """Compute the scores from the histograms of all ranks."""
        histograms: defaultdict[str, AngularErrorHistogram] = defaultdict(
            AngularErrorHistogram
        )
        for rank_histograms in results:
            for name, histogram in rank_histograms.items():
                histograms[name].merge_histogram(histogram)
        if not histograms:
            raise UserError(
                'No pixel of the test set has a valid normal. Check its '
                'normals and masks.'
            )
        return {
            '/'.join(filter(None, [self.prefix, name, metric])): value
            for name in sorted(histograms)
            for metric, value in histograms[name].compute_scores().items()
        }

    def evaluate(self, size: int) -> dict[str, float]:
        rank, world_size = get_dist_info()
        if (self.sample_count - 1) * world_size + rank < size:
            self._flush_pending_errors()
        results, sizes = zip(*all_gather_object((self.histograms, self.sizes)))
        self.protocol = dict(resolutions=sorted(set().union(*sizes)))
        self._reset_state()
        return self.compute_metrics(list(results))

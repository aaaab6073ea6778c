"""The quick start: render scenes, pre-train an encoder and write a report."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from mmsynssl.apis.training import train_in_directory
from mmsynssl.config.loading import apply_overrides, load_config
from mmsynssl.datasets import PhotoDataset
from mmsynssl.utils.files import PathLike
from mmsynssl.workflows.cache import run_stage
from mmsynssl.workflows.fingerprint import (
    TRAINING_KEYS,
    VALIDATION_KEYS,
    compute_config_fingerprint,
)
from mmsynssl.workflows.report import generate_report
from mmsynssl.workflows.results import REPORT_FILE


def run_quickstart(
    work_dir: PathLike,
    image_directory: PathLike | None = None,
    options: Mapping[str, Any] | None = None,
) -> Path:
    """Run the quick start, or resume it if it was interrupted.

    Args:
        work_dir: The directory for the checkpoints, logs and report.
        image_directory: Real images to adapt to. By default, ten samples.
        options: Overrides of the config, by dotted key.

    Returns:
        The path of the report.
    """
    config = load_config('mmsynssl::synssl/alexnet_quickstart.py', options)
    if image_directory is not None:
        PhotoDataset(image_directory)  # rejects a bad path before rendering
        key = 'default_hooks.adaptation.dataloader.dataset.data_root'
        apply_overrides(config, {key: str(Path(image_directory).resolve())})

    # The validation scores are part of the result, as the report shows them.
    keys = *TRAINING_KEYS, *VALIDATION_KEYS
    fingerprint = compute_config_fingerprint(config, keys)
    run_stage(work_dir, fingerprint, partial(train_in_directory, config))
    report_path = Path(work_dir, REPORT_FILE)
    generate_report([work_dir], report_path, image_directory)
    return report_path

"""Training and testing from a config."""

import copy
import gc
import os
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.dist import is_main_process
from mmengine.evaluator import DumpResults
from mmengine.runner import Runner

from mmsynssl.apis.loading import is_pretraining
from mmsynssl.compat.checkpoints import (
    find_checkpoint,
    find_latest_checkpoint,
    read_checkpoint,
)
from mmsynssl.config.loading import build_runner
from mmsynssl.engine.hooks.checkpoint_hook import to_serializable
from mmsynssl.engine.loops import unwrap_model
from mmsynssl.utils import UserError, hash_file, write_json
from mmsynssl.utils.files import PathLike, make_directory


def train(config: Config) -> Runner:
    """Train a model from a config.

    Args:
        config: The config, as ``load_config`` returns it.

    Returns:
        The runner, which holds the trained model.

    Raises:
        UserError: If the config is invalid, or its ``work_dir`` holds another
            run.
    """
    if not isinstance(config.get('train_cfg'), dict):
        raise UserError(f'{config.filename} has no train_cfg.')
    runner = build_runner(config)
    runner.train()
    return runner


def train_in_directory(config: Config, work_dir: Path) -> None:
    """Start or resume one stage of a workflow, and save its last step.

    Args:
        config: The stage's config. It is not modified.
        work_dir: The directory for its log and checkpoints.
    """
    config = copy.deepcopy(config)
    config.work_dir = str(work_dir)
    config.resume = find_latest_checkpoint(work_dir) is not None
    if config.resume:
        config.load_from = None
    hooks = config.get('default_hooks') or {}
    checkpoint = hooks.get('checkpoint') or dict(type='CheckpointHook')
    checkpoint = dict(checkpoint, save_last=True, out_dir=None)
    config.default_hooks = dict(hooks, checkpoint=checkpoint)
    train(config)
    # The runner's reference cycles would keep its model in memory.
    gc.collect()
    torch.cuda.empty_cache()


def _build_test_runner(
    config: Config, path: str, stored_config: dict
) -> Runner:
    """Build a runner whose model gets the weights at ``path``."""
    config.load_from, config.resume = path, False
    transfers_decoder = (config.get('model') or {}).get('transfer_decoder')
    if not (transfers_decoder and is_pretraining(stored_config)):
        return build_runner(config)
    config.load_from, config.model.backbone.init_cfg.checkpoint = None, path
    runner = build_runner(config)
    unwrap_model(runner.model).init_weights()
    return runner


def test(
    config: Config, checkpoint: PathLike, predictions: PathLike | None = None
) -> dict[str, Any]:
    """Evaluate a checkpoint, and write ``scores.json`` beside the run's log.

    The ``seed`` in that file is the checkpoint's training seed. A model with
    ``transfer_decoder`` also accepts a pre-training checkpoint, which is
    evaluated without fine-tuning.

    Args:
        config: A config with a ``test_dataloader`` and a ``test_evaluator``.
        checkpoint: A checkpoint file or a work directory.
        predictions: A ``.pkl`` file that receives every sample's output.

    Returns:
        The metrics by name.

    Raises:
        UserError: If the checkpoint does not fit the config's model.
    """
    path = find_checkpoint(checkpoint)
    if not config.get('test_dataloader'):
        raise UserError(f'{config.filename} has no test_dataloader.')
    config = copy.deepcopy(config)
    meta = read_checkpoint(path, 'meta').get('meta', {})
    runner = _build_test_runner(
        config, os.fspath(path), meta.get('settings', {})
    )
    if predictions is not None:
        make_directory(Path(predictions).parent)
        # Gathering through the 'cpu' option needs a shared current directory.
        dump = DumpResults(str(predictions), collect_device='gpu')
        runner.test_evaluator.metrics.append(dump)
    metrics = to_serializable(runner.test())
    if is_main_process():
        record = dict(
            metrics=metrics,
            protocol=config.test_evaluator,
            scoring=[
                metric.protocol
                for metric in runner.test_evaluator.metrics
                if hasattr(metric, 'protocol')
            ],
            data=config.test_dataloader.dataset,
            seed=meta.get('seed'),
            test_seed=runner.seed,
            checkpoint=path,
            checkpoint_sha256=hash_file(path),
        )
        write_json(
            Path(runner.log_dir, 'scores.json'), to_serializable(record)
        )
    return metrics

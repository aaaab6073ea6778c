"""A trial step that shows whether a stage can train and test."""

import copy
import gc
import tempfile
from typing import Any

import torch
from mmengine import Config
from mmengine.hooks import Hook

from mmsynssl.config.loading import DATALOADER_KEYS, build_runner
from mmsynssl.engine.loops import unwrap_model
from mmsynssl.tasks.selftrain import PseudoLabel, PseudoLabeler
from mmsynssl.tasks.selftrain.labeler import build_frozen_model
from mmsynssl.tasks.selftrain.student_wrapper import StudentWrapper
from mmsynssl.utils import UserError
from mmsynssl.utils.signals import TerminationRequested, sigterm


class _TrialPassedError(Exception):
    """Ends the training loop before it logs or saves anything."""


class _TrialHook(Hook):
    """Trains on the first batch, tests on one batch, and ends the run."""

    priority = 'LOWEST'

    def before_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None
    ) -> None:
        model = unwrap_model(runner.model)
        if isinstance(model, StudentWrapper) and model.teacher_config:
            teacher = build_frozen_model(model.teacher_config, None)
            model.__dict__['teacher_model'] = teacher  # not as a submodule
            if isinstance(model, PseudoLabel):
                # An untrained teacher would pass no threshold.
                model.labeler = PseudoLabeler(teacher, model.soft, model.flip)
        runner.model.train_step(data_batch, runner.optim_wrapper)
        test_batch = next(iter(runner.test_dataloader))
        with torch.no_grad():
            outputs = runner.model.eval().test_step(test_batch)
        runner.test_evaluator.process(outputs, test_batch)
        raise _TrialPassedError


def _run_runner(config: Config) -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        config.work_dir = directory
        runner = build_runner(config)
        runner.register_hook(_TrialHook())
        runner.train()


def run_trial_step(config: Config, stage_name: str) -> None:
    """Run one training step and one test step in a temporary directory.

    Every rank must call this function.

    Args:
        config: The training config of a stage. A student gets the labels of
            an untrained teacher.
        stage_name: The name of the stage, for the error message.

    Raises:
        UserError: If any part of the stage cannot be built or run.
    """
    # Formatting the config for the discarded log would take seconds.
    values = dict(copy.deepcopy(config).items())
    config = Config(values, format_python_code=False)
    config.log_level, config.resume = 'ERROR', False
    config.pop('compile', None)
    if config.get('visualizer'):  # a remote backend would register a run
        config.visualizer.vis_backends = []
    for loader in filter(None, map(config.get, DATALOADER_KEYS)):
        loader.num_workers = 0
    try:
        _run_runner(config)
    except _TrialPassedError:
        if sigterm.received:
            raise TerminationRequested from None
    except Exception as error:  # the config may name any component
        reason = str(error)
        if not isinstance(error, UserError):
            reason = (
                f'{type(error).__name__}: {error}. Check the config, or set '
                'MMSYNSSL_TRACEBACK=1 to see where this was raised.'
            )
        raise UserError(
            f'The trial step of the stage {stage_name} failed, so no training '
            f'was started. {reason}'
        ) from error
    gc.collect()  # a runner is a reference cycle that holds its model

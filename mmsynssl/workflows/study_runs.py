"""One row of a study at one seed: its training, cost and scores."""

import copy
import json
import os
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from mmengine import Config

from mmsynssl.apis.training import test, train_in_directory
from mmsynssl.compat.checkpoints import find_checkpoint
from mmsynssl.config.loading import build_dataset
from mmsynssl.engine.distributed import print_on_main_process
from mmsynssl.evaluation.probes import LabeledImageDirectory
from mmsynssl.utils import UserError, hash_file, write_json
from mmsynssl.workflows.cache import (
    Fingerprint,
    get_stage_directory,
    read_stage_result,
    run_stage,
)
from mmsynssl.workflows.fingerprint import flatten_dict
from mmsynssl.workflows.probe import probe_checkpoint
from mmsynssl.workflows.selftrain.workflow import run_selftrain

_COST_FILE = 'cost.json'


@contextmanager
def _record_cost(directory: Path) -> Iterator[None]:
    """Append an attempt's wall and CPU seconds; a killed one leaves None."""
    path = directory / _COST_FILE
    attempts = json.loads(path.read_text()) if path.is_file() else []
    write_json(path, [*attempts, None])
    wall_start, cpu_start = time.monotonic(), sum(os.times()[:4])
    try:
        yield
    finally:
        cost = time.monotonic() - wall_start, sum(os.times()[:4]) - cpu_start
        write_json(path, [*attempts, cost])


def _read_cost(directory: Path) -> dict[str, float]:
    attempts = json.loads((directory / _COST_FILE).read_text())
    if None in attempts:
        return {}
    return dict(zip(('seconds', 'cpu_seconds'), map(sum, zip(*attempts))))


def describe_failure(error: Exception) -> str:
    """Return the message of an error, after printing any useful traceback."""
    if not isinstance(error, UserError):
        traceback.print_exception(error)
    return str(error) or type(error).__name__


class StudyRun:
    """A training stage, followed by the stages that score its checkpoint.

    Args:
        row: The name of the row.
        seed: The value of ``randomness.seed``.
        config: The config of the row.
        fingerprint: All but ``seed`` that determines the training's result.
        work_dir: The work directory of the study.
    """

    def __init__(
        self,
        row: str,
        seed: int,
        config: Config,
        fingerprint: Fingerprint,
        work_dir: Path,
    ) -> None:
        self.row, self.seed, self.name = row, seed, f'{row}, seed {seed}'
        self.config = config = copy.deepcopy(config)
        config.randomness = {**(config.get('randomness') or {}), 'seed': seed}
        self._stages: list[tuple[Path, Fingerprint, Callable]] = []
        self.directory = self._add_stage(
            work_dir / row / f'seed{seed}',
            {**fingerprint, 'seed': seed},
            self._train_model,
        )

    def _add_stage(
        self, prefix: Path, fingerprint: Fingerprint, compute_result: Callable
    ) -> Path:
        directory = get_stage_directory(prefix, fingerprint)
        self._stages.append((directory, fingerprint, compute_result))
        return directory

    def add_test(self, fingerprint: Fingerprint) -> None:
        """Score the run on its test set, which has this fingerprint."""
        self._add_stage(self.directory / 'test', fingerprint, self._test_model)

    def add_probe(
        self, dataset: LabeledImageDirectory, settings: Fingerprint
    ) -> None:
        """Score the run with a probe.

        Args:
            dataset: The labeled images.
            settings: The probe's ``name``, the fingerprint of its ``data``,
                and the ``random_weights``, ``image_size`` and ``stages`` of
                ``probe_checkpoint``.
        """
        compute_result = partial(self._probe_model, dataset, settings)
        self._add_stage(self.directory / 'probe', settings, compute_result)

    def _get_config(self, work_dir: Path) -> Config:
        config = copy.deepcopy(self.config)
        config.work_dir = str(work_dir)
        return config

    def _train_model(self, directory: Path) -> dict[str, Any]:
        config, metrics = self._get_config(directory), {}
        if config.get('selftrain'):
            with _record_cost(directory):
                metrics = flatten_dict(run_selftrain(config), '/')
        else:
            # Rows share their rendered scenes, so rendering is not timed.
            build_dataset(config, 'train')
            with _record_cost(directory):
                train_in_directory(config, directory)
        return dict(metrics=metrics, cost=_read_cost(directory))

    def _test_model(self, directory: Path) -> dict[str, Any]:
        return dict(metrics=test(self._get_config(directory), self.directory))

    def _probe_model(
        self, dataset: LabeledImageDirectory, settings: Fingerprint, _: Path
    ) -> dict[str, Any]:
        scores, _image_size = probe_checkpoint(
            self.directory,
            dataset,
            settings['random_weights'],
            self.seed,
            settings['image_size'],
            settings['stages'],
        )
        key = 'random' if settings['random_weights'] else 'metrics'
        return {
            key: flatten_dict({settings['name']: scores}, '/'),
            'checkpoint_sha256': hash_file(find_checkpoint(self.directory)),
        }

    def run_stages(self) -> str | None:
        """Run the unfinished stages, unless another process is running them.

        Returns:
            The error message if a stage failed, and otherwise ``None``.
        """
        lock_path = self.directory.with_name(f'.{self.directory.name}.lock')
        try:
            with FileLock(lock_path, blocking=False):
                print_on_main_process(
                    f'Study: {self.name}, in {self.directory}'
                )
                for stage in self._stages:
                    run_stage(*stage)
        except Timeout:
            print_on_main_process(f'Study: another job has {self.name}.')
        except Exception as error:  # a failed run must not stop the others
            return describe_failure(error)
        return None

    def read_record(self) -> dict[str, Any] | None:
        """Return the run's scores and cost, or ``None`` if unfinished."""
        record: dict[str, Any] = dict(
            row=self.row, seed=self.seed, work_dir=str(self.directory)
        )
        for directory, fingerprint, _ in self._stages:
            if (result := read_stage_result(directory, fingerprint)) is None:
                return None
            for key, value in result.items():
                is_dict = isinstance(value, dict)
                record[key] = record.get(key, {}) | value if is_dict else value
        return record

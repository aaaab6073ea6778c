"""Training and scoring several configs at several seeds, into one table."""

import copy
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsynssl.apis.loading import is_pretraining
from mmsynssl.config.loading import build_dataset
from mmsynssl.engine.distributed import print_on_main_process
from mmsynssl.evaluation.probes import LabeledImageDirectory
from mmsynssl.utils import UserError
from mmsynssl.utils.files import PathLike
from mmsynssl.visualization import Run, Table, format_mean_std
from mmsynssl.workflows.fingerprint import (
    TEST_KEYS,
    compute_config_fingerprint,
)
from mmsynssl.workflows.report import add_logged_scalars
from mmsynssl.workflows.results import (
    REPORT_FILE,
    TRAIN_SUFFIX,
    archive_stale_results,
    lock_results,
    write_results,
)
from mmsynssl.workflows.selftrain.workflow import compute_selftrain_fingerprint
from mmsynssl.workflows.study_runs import StudyRun, describe_failure
from mmsynssl.workflows.study_spec import hold_out_samples, load_study
from mmsynssl.workflows.study_workers import run_in_parallel

_COST_TITLES = dict(seconds='Seconds', cpu_seconds='CPU-seconds')
_CONTROL_ROW = 'random weights'


def build_study_table(result: Mapping[str, Any]) -> Table:
    """Tabulate the result of :func:`run_study`, pooling each row's seeds."""
    rows: dict[str, list[dict]] = {name: [] for name in result['rows']}
    controls = defaultdict(list)
    for run in result['runs']:
        rows[run['row']].append(run['metrics'] | run['cost'])
        if 'random' in run:
            controls[_CONTROL_ROW].append(run['random'])
    names = dict.fromkeys(
        name
        for run in result['runs']
        for name, value in run['metrics'].items()
        if isinstance(value, int | float)
    )
    matches = [
        name
        for pattern in result['metrics']
        for name in names
        if re.search(pattern, name)
    ]
    metrics = list(dict.fromkeys(matches or names))
    min_decimals = dict.fromkeys(metrics, 1) | dict.fromkeys(_COST_TITLES, 0)
    cells = [
        [name, len(runs)]
        + [
            format_mean_std([run[key] for run in runs if key in run], decimals)
            for key, decimals in min_decimals.items()
        ]
        for name, runs in (rows | controls).items()
    ]
    run_count = len(rows) * len(result['seeds'])
    split = 'training' if result['train_only'] else 'test'
    return Table(
        f'{result["study"]}, on the {split} split',
        ['Row', 'Seeds', *metrics, *_COST_TITLES.values()],
        cells,
        'Mean ± standard deviation over seeds. The cost is that of training. '
        f'{len(result["runs"])} of {run_count} runs are finished.',
    )


class _Study:
    """The runs of a study. The constructor validates the whole study."""

    def __init__(
        self,
        study: PathLike,
        work_dir: PathLike | None,
        options: Mapping[str, Any],
        seeds: Sequence[int] | None,
        train_only: bool,
    ) -> None:
        self.spec, self.configs = spec, configs = load_study(study, options)
        name = Path(str(study).rpartition('::')[2]).stem
        self.work_dir = Path(work_dir or Path('work_dirs/studies', name))
        self.seeds = list(dict.fromkeys(seeds or spec.seeds))
        self.suffix = TRAIN_SUFFIX if train_only else ''
        self.header = dict(
            study=name,
            rows=list(configs),
            seeds=self.seeds,
            options=dict(options),
            train_only=train_only,
            probes=spec.probes,
            metrics=spec.metrics,
            report=str(self.work_dir / REPORT_FILE),
        )
        limits = spec.probe_images, 0 if train_only else None
        self.probes = {
            name: LabeledImageDirectory(root, *limits)
            for name, root in spec.probes.items()
        }
        self.probed_rows = [
            row
            for row, config in configs.items()
            if self.probes and is_pretraining(config)
        ]
        self.holdout_configs = {
            row: hold_out_samples(config)
            for row, config in configs.items()
            if train_only and row not in self.probed_rows
        }
        self.runs: list[StudyRun] = []
        self._memo: dict[str, Any] = {}

    def _plan_row(
        self, row: str, probe_fingerprints: Mapping[str, str]
    ) -> list[StudyRun]:
        config = copy.deepcopy(
            self.holdout_configs.get(row, self.configs[row])
        )
        config.randomness = {**(config.get('randomness') or {}), 'seed': 0}
        test_fingerprint = None
        if config.get('selftrain'):
            fingerprint = compute_selftrain_fingerprint(config, self._memo)
        else:
            fingerprint = compute_config_fingerprint(config, memo=self._memo)
            if row not in self.probed_rows:
                test_fingerprint = compute_config_fingerprint(
                    config, TEST_KEYS, self._memo
                )
        runs = [
            StudyRun(row, seed, config, fingerprint, self.work_dir)
            for seed in self.seeds
        ]
        for run in runs:
            if test_fingerprint:
                run.add_test(test_fingerprint)
            if row in self.probed_rows:
                self._add_probes(run, probe_fingerprints)
        return runs

    def _add_probes(
        self, run: StudyRun, fingerprints: Mapping[str, str]
    ) -> None:
        has_control = run.row == self.probed_rows[0]
        for name, dataset in self.probes.items():
            for random_weights in (False, True) if has_control else (False,):
                settings = dict(
                    name=name,
                    data=fingerprints[name],
                    stages=self.spec.probe_stages,
                    image_size=self.spec.probe_size,
                    random_weights=random_weights,
                )
                run.add_probe(dataset, settings)

    def _fingerprint_training(self, config: Config) -> Any:
        """Fingerprint a row without opening its test set."""
        selftrain = dict(config.get('selftrain') or {})
        images = dict(photos=selftrain.pop('photos', None))
        return (
            compute_config_fingerprint(config, memo=self._memo),
            compute_config_fingerprint(images, ['photos']),
            selftrain,
        )

    def plan_runs(self) -> dict[str, str]:
        """Create the runs, and return the error of each unreadable row."""
        probes = {k: v.compute_fingerprint() for k, v in self.probes.items()}
        errors, training_fingerprints = {}, {}
        for row, config in self.configs.items():
            try:
                training_fingerprints[row] = self._fingerprint_training(config)
                self.runs += self._plan_row(row, probes)
            except Exception as error:  # missing data must stop no other row
                errors[row] = describe_failure(error)
        # Seed by seed, so that an early table already has every row.
        self.runs.sort(key=lambda run: self.seeds.index(run.seed))
        # The tables of both splits share this fingerprint, so the table that
        # this command does not rewrite is archived once it is stale.
        spec = self.spec
        fingerprint = (
            training_fingerprints,
            {
                k: v.compute_fingerprint('train')
                for k, v in self.probes.items()
            },
            [spec.probe_stages, spec.probe_size],
        )
        archive_stale_results(self.work_dir, fingerprint)
        return errors

    def publish_results(self) -> dict[str, Any]:
        """Write the results of all runs that any process has finished."""
        with lock_results(self.work_dir):
            records = filter(None, (run.read_record() for run in self.runs))
            result: dict[str, Any] = dict(self.header, runs=list(records))
            rows = {name: Run(name) for name in self.configs}
            for record in result['runs']:
                directory = Path(record['work_dir'])
                add_logged_scalars(rows[record['row']], directory)
            write_results(
                self.work_dir,
                build_study_table(result),
                result,
                runs=list(rows.values()),
                suffix=self.suffix,
            )
        return result


def _render_scenes(runs: Sequence[StudyRun]) -> None:
    """Render each row's scenes with all cores, before workers divide them."""
    for config in {run.row: run.config for run in runs}.values():
        loader = config.get('train_dataloader') or {}
        if loader.get('dataset', {}).get('render'):
            with suppress(Exception):  # the row's own runs report the error
                build_dataset(config, 'train')


def run_study(
    study: PathLike,
    work_dir: PathLike | None = None,
    options: Mapping[str, Any] | None = None,
    seeds: Sequence[int] | None = None,
    rows: Sequence[str] | None = None,
    train_only: bool = False,
    jobs: int = 1,
    imports: Sequence[str] = (),
) -> dict[str, Any]:
    """Train and score each row at each seed, reusing runs that are current.

    Concurrent calls with one ``work_dir`` divide the runs between them.
    ``scores.json``, ``table.json`` and ``report.html`` are rewritten after
    each run.

    Args:
        study: A study file, or the name of a shipped study.
        work_dir: By default, ``work_dirs/studies/<name of the study>``.
        options: Overrides of every row, by dotted key.
        seeds: Replaces the study's seeds.
        rows: The rows to run. The table shows all finished rows regardless.
        train_only: Whether to score on training data and never open the test
            split. The stems of the JSON files then end in ``_train``.
        jobs: The number of runs at a time, each in its own process.
        imports: Modules that register classes, for those processes to import.

    Returns:
        The content of ``scores.json``, and ``failures``: the error message of
        each run that failed, by name.
    """
    plan = _Study(study, work_dir, options or {}, seeds, train_only)
    rows = rows or list(plan.configs)
    if unknown := [row for row in rows if row not in plan.configs]:
        raise UserError(
            f'{study} has no row {unknown[0]!r}. Its rows are '
            f'{", ".join(plan.configs)}.'
        )
    failures = {
        f'{row}, seed {seed}': message
        for row, message in plan.plan_runs().items()
        if row in rows
        for seed in plan.seeds
    }
    for name, message in failures.items():
        print_on_main_process(f'Study: {name} failed: {message}')
    plan.publish_results()
    pending = [
        run for run in plan.runs if run.row in rows and not run.read_record()
    ]
    if jobs == 1:
        outcomes = ((run, run.run_stages()) for run in pending)
    else:
        _render_scenes(pending)
        outcomes = run_in_parallel(pending, jobs, imports)
    with closing(outcomes):
        for count, (run, failure) in enumerate(outcomes, 1):
            if failure:
                failures[run.name] = failure
                print_on_main_process(f'Study: {run.name} failed: {failure}')
            elif count < len(pending):  # the caller prints the last table
                table = build_study_table(plan.publish_results())
                print_on_main_process(table)
    return dict(plan.publish_results(), failures=failures)

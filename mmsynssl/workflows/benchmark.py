"""Training and testing a suite of transfer configs from a checkpoint."""

import copy
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import get_world_size

from mmsynssl.apis.backbones import load_backbone
from mmsynssl.apis.training import test, train_in_directory
from mmsynssl.compat.checkpoints import find_checkpoint
from mmsynssl.compat.distributed import init_dist
from mmsynssl.config.loading import apply_overrides, build_dataset, load_config
from mmsynssl.engine.distributed import (
    lock_work_dir,
    print_on_main_process,
    run_on_main_process,
)
from mmsynssl.models import AlexNet, TransferBackbone
from mmsynssl.utils import UserError, hash_file
from mmsynssl.utils.files import PathLike
from mmsynssl.utils.images import find_images
from mmsynssl.workflows.benchmark_suites import (
    BenchmarkSpec,
    build_ablation_recipes,
    load_suite,
)
from mmsynssl.workflows.benchmark_tables import (
    COLUMN_TITLES,
    build_benchmark_table,
    find_missing_files,
    get_protocol,
    select_metrics,
)
from mmsynssl.workflows.cache import get_stage_directory, run_stage
from mmsynssl.workflows.fingerprint import (
    TEST_KEYS,
    TRAINING_KEYS,
    compute_config_fingerprint,
)
from mmsynssl.workflows.results import (
    REPORT_FILE,
    archive_stale_results,
    write_results,
)


@dataclass
class _BenchmarkRunner:
    """Runs the entries of a suite for one backbone."""

    backbone: TransferBackbone
    work_dir: Path
    options: Mapping[str, Any]
    launcher: str
    memo: dict[str, Any] = field(default_factory=dict)

    @property
    def network_name(self) -> str:
        if isinstance(self.backbone.network, AlexNet):
            return 'AlexNet'
        return type(self.backbone.network).__name__

    def build_config(
        self, spec: BenchmarkSpec, options: Mapping[str, Any]
    ) -> Config:
        """Build an entry's config for this network, with random weights."""
        config = load_config(spec.config)
        backbone = config.get('model', {}).get('backbone', {})
        is_transfer = 'network' in backbone or str(
            backbone.get('type')
        ).endswith('TransferBackbone')
        if not is_transfer or not config.get('test_dataloader'):
            raise UserError(
                f'{spec.config} is not a transfer config. It needs a '
                'TransferBackbone as model.backbone, and a test_dataloader.'
            )
        backbone.network = dict(self.backbone.architecture)
        backbone.preprocess = asdict(self.backbone.preprocessing)
        backbone.init_cfg = dict(type='Pretrained', checkpoint=None)
        if self.network_name != 'AlexNet':
            backbone.update(fold_bn=False, rescale=False)
        if spec.widths:
            all_channels = self.backbone.out_channels
            channels = [all_channels[index] for index in backbone.out_indices]
            apply_overrides(config, {spec.widths: channels})
        if size := config.get('auto_scale_lr', {}).get('base_batch_size'):
            config.train_dataloader.batch_size = None
            config.train_dataloader.global_batch_size = size
        apply_overrides(config, options)
        return config

    def fingerprint_entry(self, config: Config) -> Any:
        """Fingerprint an entry, or return ``None`` if its data is invalid."""
        try:
            keys = *TRAINING_KEYS, *TEST_KEYS
            return compute_config_fingerprint(config, keys, self.memo)
        except Exception:  # raised again after the earlier entries have run
            return None

    def train_model(self, prefix: Path, config: Config) -> Path:
        """Train unless a current run exists, and return its directory."""
        config.launcher = self.launcher
        fingerprint = compute_config_fingerprint(config, memo=self.memo)
        directory = get_stage_directory(prefix, fingerprint)
        run_stage(directory, fingerprint, partial(train_in_directory, config))
        return directory

    def train_and_test(
        self,
        name: str,
        initialization: str,
        config: Config,
        checkpoint: PathLike | None,
    ) -> dict[str, Any]:
        """Return the record of one entry and initialization."""
        config = copy.deepcopy(config)
        if checkpoint is not None:
            config.model.backbone.init_cfg.checkpoint = os.fspath(checkpoint)
            config.model.backbone.preprocess = self.backbone.preprocess
        config.val_cfg = config.val_dataloader = config.val_evaluator = None
        title = COLUMN_TITLES[initialization].lower()
        print_on_main_process(f'Benchmark {name}: {title}')
        # First, so that a missing test set is reported before training.
        fingerprint = compute_config_fingerprint(config, TEST_KEYS, self.memo)
        prefix = self.work_dir / name / initialization
        directory = self.train_model(prefix, config)

        def compute_scores(test_directory: Path) -> dict[str, Any]:
            config.work_dir = str(test_directory)
            image_count = len(build_dataset(config, 'test'))
            return dict(metrics=test(config, directory), images=image_count)

        test_directory = get_stage_directory(directory / 'test', fingerprint)
        return dict(
            run_stage(test_directory, fingerprint, compute_scores),
            data=config.to_dict()['test_dataloader']['dataset'],
            seed=config.get('randomness', {}).get('seed'),
            checkpoint_sha256=checkpoint and hash_file(checkpoint),
            work_dir=str(directory),
        )

    def run_entry(
        self,
        name: str,
        spec: BenchmarkSpec,
        config: Config,
        checkpoint: Path,
        controls: Mapping[str, Any],
    ) -> dict[str, Any]:
        """Score the checkpoint and the controls on one entry of the suite."""
        self._fit_class_count(name, config)
        runs = dict(ours=self.train_and_test(name, 'ours', config, checkpoint))
        for key, data_init in controls.items() if spec.controls else ():
            control = copy.deepcopy(config)
            control.model.backbone.data_init = data_init
            runs[key] = self.train_and_test(name, key, control, None)
        paper_scores = select_metrics(spec, runs['ours']['metrics'])
        if not self._follows_paper(spec, config, runs['ours']['images']):
            paper_scores = dict.fromkeys(paper_scores)
        return dict(config=spec.config, runs=runs, paper=paper_scores)

    def _fit_class_count(self, name: str, config: Config) -> None:
        """Give a classifier one output for each class of its training set."""
        key, head = 'model.head.num_classes', config.model.get('head') or {}
        if 'num_classes' not in head or key in self.options:
            return
        metainfo = getattr(build_dataset(config, 'train'), 'metainfo', {})
        class_count = len(metainfo.get('classes') or ())
        if class_count not in (0, head['num_classes']):
            print_on_main_process(
                f'Benchmark {name}: the training set has {class_count} '
                f'classes, so {key} is changed from {head["num_classes"]}.'
            )
            head['num_classes'] = class_count

    def _follows_paper(
        self, spec: BenchmarkSpec, config: Config, image_count: int
    ) -> bool:
        """Return whether the paper's scores are for the protocol as run."""
        size = config.train_dataloader.get('global_batch_size') or 0
        return (
            size % get_world_size() == 0  # otherwise the size is rounded
            and type(self.backbone.network) is AlexNet
            and image_count == spec.images
            and not find_missing_files(spec, config)
            # Overrides of the model are already applied to self.backbone.
            and not any(key.split('.')[0] == 'model' for key in self.options)
            and get_protocol(config)
            == get_protocol(self.build_config(spec, {}))
        )


def _publish_results(result: Mapping[str, Any], work_dir: Path) -> None:
    facts = {
        'Checkpoint': result['checkpoint_sha256'][:12],
        'Overrides': str(result['options'] or 'none'),
    }
    write_results(work_dir, build_benchmark_table(result), result, facts=facts)


def run_benchmark(
    checkpoint: PathLike,
    suite: str,
    work_dir: PathLike | None = None,
    options: Mapping[str, Any] | None = None,
    random: bool = True,
    data_init: PathLike | None = None,
    launcher: str = 'none',
) -> dict[str, Any]:
    """Score a checkpoint on a suite, reusing every run that is current.

    ``scores.json``, ``table.json`` and ``report.html`` are rewritten after
    each entry. Checkpoints of one network share their control runs. Every
    rank must call this function.

    Args:
        checkpoint: A checkpoint file, a work directory or ``timm/NAME``.
        suite: The name of a shipped suite, a suite file or a transfer config.
        work_dir: By default, ``work_dirs/benchmarks/<suite>``.
        options: Overrides of every transfer config, by dotted key.
        random: Whether to train from random weights too.
        data_init: A directory of images. If given, also train from
            Krähenbühl's data-dependent initialization on them.
        launcher: MMEngine's name of the distributed launcher.

    Returns:
        The content of ``scores.json``.
    """
    specs, options = load_suite(suite), dict(options or {})
    path = find_checkpoint(checkpoint).absolute()
    init_dist(launcher, backend='nccl', timeout=3600)
    work_dir = Path(work_dir or Path('work_dirs/benchmarks', Path(suite).stem))
    backbone = load_backbone(path, options)
    runner = _BenchmarkRunner(backbone, work_dir, options, launcher)

    network = runner.network_name
    skipped = {
        name: f'which is for {" or ".join(spec.networks)}'
        for name, spec in specs.items()
        if spec.networks and network not in spec.networks
    }
    specs = {name: spec for name, spec in specs.items() if name not in skipped}
    if not specs:
        reasons = '; '.join(map(', '.join, skipped.items()))
        raise UserError(
            f'{path} holds a {network}, and {suite} has only {reasons}.'
        )
    # The value of model.backbone.data_init for each control.
    controls: dict[str, Any] = dict(random=False) if random else {}
    if data_init is not None:
        if network != 'AlexNet':
            raise UserError(f'--data-init is for AlexNet, not {network}.')
        find_images(data_init)  # rejects a bad path before training
        controls['data_init'] = dict(folder=os.fspath(data_init), count=64)
    configs = {k: runner.build_config(v, options) for k, v in specs.items()}
    recipes = build_ablation_recipes(str(path), specs)

    result: dict[str, Any] = dict(
        suite=suite,
        checkpoint=str(path),
        checkpoint_sha256=hash_file(path),
        options=options,
        skipped=skipped,
        report=str(work_dir / REPORT_FILE),
        parts={},
    )
    with lock_work_dir(work_dir):
        fingerprint = (
            result['checkpoint_sha256'],
            list(controls),
            {k: runner.fingerprint_entry(v) for k, v in configs.items()},
        )
        run_on_main_process(archive_stale_results, work_dir, fingerprint)
        for name, spec in specs.items():
            weights = path
            if name in recipes:
                prefix = work_dir / name / 'pretraining'
                directory = runner.train_model(prefix, recipes[name])
                weights = find_checkpoint(directory)
            result['parts'][name] = runner.run_entry(
                name, spec, configs[name], weights, controls
            )
            run_on_main_process(_publish_results, result, work_dir)
    return result

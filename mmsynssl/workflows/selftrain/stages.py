"""Execution of the stages of self-training."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsynssl.apis.training import train_in_directory
from mmsynssl.compat.checkpoints import find_checkpoint
from mmsynssl.engine.dataloader import limit_workers
from mmsynssl.engine.distributed import (
    print_on_main_process,
    run_on_main_process,
)
from mmsynssl.tasks.pixelnet.targets import Target
from mmsynssl.utils import UserError, hash_settings, write_json
from mmsynssl.utils.fingerprint import fingerprint_files
from mmsynssl.workflows.cache import (
    archive_stage,
    read_stage_result,
    run_stage,
)
from mmsynssl.workflows.fingerprint import (
    TEST_KEYS,
    TRAINING_KEYS,
    VALIDATION_KEYS,
    compute_config_fingerprint,
)
from mmsynssl.workflows.results import archive_stale_results
from mmsynssl.workflows.selftrain.control import (
    count_run_flops,
    find_best_checkpoint,
    schedule_control,
)
from mmsynssl.workflows.selftrain.flops import count_training_flops
from mmsynssl.workflows.selftrain.labeled_data import (
    DatasetListing,
    iterate_leaf_datasets,
    list_dataset,
)
from mmsynssl.workflows.selftrain.labeling import (
    prepare_labels,
)
from mmsynssl.workflows.selftrain.plan import (
    Stage,
    get_length_key,
    plan_stages,
)
from mmsynssl.workflows.selftrain.results import (
    StageResult,
    format_kept_fraction,
    write_run_results,
)
from mmsynssl.workflows.selftrain.scoring import (
    fingerprint_checkpoint,
    score_checkpoint,
)
from mmsynssl.workflows.selftrain.spec import SelfTrainingSpec
from mmsynssl.workflows.selftrain.training_configs import (
    build_training_config,
    check_models,
    get_unlabeled_dataset,
)
from mmsynssl.workflows.selftrain.trial import run_trial_step
from mmsynssl.workflows.selftrain.unlabeled_images import (
    UnlabeledImageSet,
    build_unlabeled_image_set,
    list_images,
)

IMAGE_LIST_FILE = 'photos.json'
_EXCLUDED_IMAGES_FILE = 'photos_left_out.json'
_OPTIONAL_STAGE_NAME = re.compile(
    r'control|(teacher|student)_ft|student(_ft)?_\d+'
)


class SelfTrainingWorkflow:
    """Trains a teacher, its students, their fine-tunings and a control.

    The constructor validates the ``selftrain`` key and reads no data. Every
    rank must call each method, within the config's default scope.

    Args:
        config: A config of mmsegmentation with a ``selftrain`` key.
        memo: See ``compute_config_fingerprint``.

    Attributes:
        spec: The value of the ``selftrain`` key.
        stages: The stages by name, in the order in which they run.
    """

    _target: Target
    _images: UnlabeledImageSet

    def __init__(
        self, config: Config, memo: dict[str, Any] | None = None
    ) -> None:
        self.spec = SelfTrainingSpec.from_config(config)
        self.stages = {s.name: s for s in plan_stages(config, self.spec)}
        self.work_dir = Path(config.get('work_dir') or '.').absolute()
        self._memo = {} if memo is None else memo
        self._listings: dict[str, DatasetListing] = {}
        loader = dict(self.stages['student'].config.train_dataloader)
        limit_workers(loader)
        self._num_workers = loader['num_workers']

    def _list_datasets(self, loader: Any) -> list[DatasetListing]:
        """List each dataset of a dataloader config, which may be ``None``."""
        listings = []
        for dataset in iterate_leaf_datasets(loader.dataset) if loader else ():
            key = hash_settings(dataset)
            if key not in self._listings:
                self._listings[key] = list_dataset(dataset)
            listings.append(self._listings[key])
        return listings

    def _is_given(self, stage: Stage) -> bool:
        """Return whether the user supplies the weights of ``stage``."""
        return stage.role == 'teacher' and bool(self.spec.teacher_checkpoint)

    def _get_checkpoint(self, stage: Stage) -> Path:
        """Return the checkpoint of a finished stage."""
        if stage.role == 'control':
            return find_best_checkpoint(self.work_dir / stage.name)
        given = self.spec.teacher_checkpoint if self._is_given(stage) else None
        return find_checkpoint(given or self.work_dir / stage.name).absolute()

    def _check_teacher_checkpoint(self) -> None:
        """Reject a given teacher that archiving a stage would move away."""
        if not self.spec.teacher_checkpoint:
            return
        path = self._get_checkpoint(self.stages['teacher']).resolve()
        for name in self.stages:
            if path.is_relative_to((self.work_dir / name).resolve()):
                raise UserError(
                    f'selftrain.teacher_checkpoint is {path}, inside the '
                    f'stage {name} that this run replaces. Copy the file '
                    'elsewhere, or choose another --work-dir.'
                )

    def _check_models(self) -> Target:
        teacher, student = self.stages['teacher'], self.stages['student']
        return check_models(teacher.config, student.config, self.spec)

    def _list_evaluation_images(self) -> list[str]:
        """Check all labeled datasets, and list those images of any stage."""
        paths = set()
        for stage in self.stages.values():
            if not self._is_given(stage):
                self._list_datasets(stage.config.train_dataloader)
            for key in 'val_dataloader', 'test_dataloader':
                for listing in self._list_datasets(stage.config.get(key)):
                    paths.update(listing.image_paths)
        return sorted(paths)

    @functools.cached_property
    def _candidate_images(self) -> tuple[list[str], dict[str, str]]:
        return list_images(self.spec.image_directories, self.spec.count)

    def _select_images(self) -> None:
        evaluation_paths = self._list_evaluation_images()
        paths, skipped = self._candidate_images
        self._images = images = build_unlabeled_image_set(
            paths, evaluation_paths, self._num_workers, skipped
        )
        print_on_main_process(images.format_summary())
        for name, content in {
            IMAGE_LIST_FILE: images.kept,
            _EXCLUDED_IMAGES_FILE: dict(
                unreadable=images.unreadable, evaluation=images.evaluation
            ),
        }.items():
            run_on_main_process(write_json, self.work_dir / name, content)

    def compute_fingerprint(self) -> dict[str, Any]:
        """Fingerprint all that determines the scores, without training."""
        spec = self.spec
        evaluation_paths = self._list_evaluation_images()
        paths, _ = self._candidate_images
        fingerprint: dict[str, Any] = {
            name: compute_config_fingerprint(
                stage.config,
                TEST_KEYS
                if self._is_given(stage)
                else TRAINING_KEYS + TEST_KEYS,
                self._memo,
            )
            for name, stage in self.stages.items()
        }
        files = dict(photos=paths, evaluation_images=evaluation_paths)
        if spec.teacher_checkpoint:
            checkpoint = self._get_checkpoint(self.stages['teacher'])
            files['teacher_checkpoint'] = [str(checkpoint)]
        for key, value in files.items():
            fingerprint[key] = run_on_main_process(fingerprint_files, value)
        fingerprint |= spec.label_options | spec.student_options
        if spec.labeled_fraction:
            fingerprint['labeled_fraction'] = spec.labeled_fraction
        if spec.control:
            fingerprint['selection'] = self._fingerprint_selection()
        return fingerprint | dict(mode=spec.mode)

    def _fingerprint_selection(self) -> list[Any]:
        """Fingerprint the control's length and its choice of checkpoint."""
        validation = compute_config_fingerprint(
            self.stages['control'].config,
            ('default_scope', *VALIDATION_KEYS),
            self._memo,
        )
        return [validation, self.spec.metric, self.spec.control_length]

    def _build_training_config(
        self, stage: Stage, parent_checkpoint: Path | None
    ) -> Config:
        """Return a stage's config. A student's lacks the image list."""
        options = {}
        if stage.role == 'student':
            listings = self._list_datasets(stage.config.train_dataloader)
            options = dict(
                normals=self._target.task not in ('seg', 'depth'),
                metainfo=listings[0].metainfo,
            )
        return build_training_config(
            stage, self.spec, parent_checkpoint, options
        )

    def _add_image_list(self, config: Config) -> None:
        path = self.work_dir / IMAGE_LIST_FILE
        get_unlabeled_dataset(config).photos = str(path)

    def _prepare_stage(self, stage: Stage) -> tuple[Config, dict[str, Any]]:
        """Return the training config and fingerprint of a stage.

        Its parent must be finished.
        """
        parent = stage.parent
        checkpoint = None if parent is None else self._get_checkpoint(parent)
        config = self._build_training_config(stage, checkpoint)
        if self._is_given(stage):
            return config, fingerprint_checkpoint(self._get_checkpoint(stage))
        fingerprint: dict[str, Any] = compute_config_fingerprint(
            config, memo=self._memo
        )
        if stage.role == 'student':
            fingerprint['photos'] = self._images.fingerprint
            fingerprint['mode'] = self.spec.mode
            self._add_image_list(config)
        elif stage.role == 'control':
            fingerprint['selection'] = self._fingerprint_selection()
            fingerprint['compute'] = [
                self._prepare_stage(other)[1]
                for other in self.stages.values()
                if other is not stage
            ]
        return config, fingerprint

    def _find_pending_stages(self) -> list[Stage]:
        """List the stages that are unfinished or stale, or follow one."""
        pending: dict[str, Stage] = {}
        for name, stage in self.stages.items():
            is_parent_pending = stage.parent and stage.parent.name in pending
            if stage.role == 'control':  # its length depends on all others
                is_parent_pending = bool(pending)
            if is_parent_pending or not run_on_main_process(
                read_stage_result,
                self.work_dir / name,
                self._prepare_stage(stage)[1],
            ):
                pending[name] = stage
        return list(pending.values())

    def _run_trials(self, stages: list[Stage]) -> None:
        """Try one step of each stage that differs by more than its seed."""
        tried = []
        for stage in stages:
            config = self._build_training_config(stage, None)
            if stage.role == 'student':
                self._add_image_list(config)
            settings = {
                key: value
                for key, value in config.items()
                if key != 'randomness' and value is not None
            }
            if settings not in tried and not self._is_given(stage):
                print_on_main_process(f'Trying one step of {stage.name}.')
                run_trial_step(config, stage.name)
                tried.append(settings)

    def _archive_stale_stages(self, pending: list[Stage]) -> None:
        """Move away stages that would remain beside newer ones meanwhile."""
        # The first is archived or resumed as soon as it runs.
        for stage in pending[1:]:
            archive_stage(
                self.work_dir / stage.name, 'An earlier stage must run first'
            )
        for path in sorted(self.work_dir.iterdir()):
            is_optional = _OPTIONAL_STAGE_NAME.fullmatch(path.name)
            if is_optional and path.name not in self.stages:
                archive_stage(path, 'The config has no such stage')

    def _prepare_labels(self, stage: Stage, config: Config) -> float:
        """Check a student's labels, and store them if the mode is offline."""
        fraction = prepare_labels(
            config, self.spec, self._images.fingerprint, self._num_workers
        )
        print_on_main_process(format_kept_fraction(stage.name, fraction))
        return fraction

    def _schedule_control(self, stage: Stage, config: Config) -> Config:
        """Give the control's config the compute of all other stages."""
        checkpoints = {
            other: self._get_checkpoint(other)
            for other in self.stages.values()
            if other is not stage and not self._is_given(other)
        }
        flops = count_run_flops(checkpoints, self.spec, len(self._images.kept))
        print_on_main_process(f'The other stages cost {flops:.3g} FLOPs.')
        return schedule_control(
            config,
            self.spec.control_length
            * flops
            / count_training_flops(stage.config, None),
            self.spec.metric,
            self._target.task == 'seg',
        )

    def _train_stage(self, stage: Stage) -> dict[str, Any]:
        config, fingerprint = self._prepare_stage(stage)

        def train(directory: Path) -> dict[str, Any]:
            nonlocal config
            result: dict[str, Any] = dict(kept_fraction=None)
            if stage.role == 'student':
                result['kept_fraction'] = self._prepare_labels(stage, config)
            elif stage.role == 'control':
                config = self._schedule_control(stage, config)
                result['step_count'] = config.train_cfg[get_length_key(config)]
            if not self._is_given(stage):
                print_on_main_process(f'Training {stage.name}.')
                train_in_directory(config, directory)
            return result

        return run_stage(self.work_dir / stage.name, fingerprint, train)

    def _run_stage(self, stage: Stage) -> StageResult:
        statistics = self._train_stage(stage)
        checkpoint = self._get_checkpoint(stage)
        scores, areas = score_checkpoint(
            stage.config,
            checkpoint,
            self.work_dir / stage.name / 'scores',
            self._memo,
        )
        if self.spec.control and self.spec.metric not in scores:
            raise UserError(
                f'selftrain.metric is {self.spec.metric!r}, but the scores '
                f'are {", ".join(scores)}. Set one of those. Finished stages '
                'are kept.'
            )
        listing = self._list_datasets(stage.config.test_dataloader)[0]
        classes = listing.metainfo.get('classes', ())
        return StageResult(
            stage.config, checkpoint, scores, areas, classes, **statistics
        )

    def _write_results(self, results: Mapping[str, StageResult]) -> None:
        summary = self._images.format_summary()
        write_run_results(
            self.work_dir, results, self.spec, self._target.task, summary
        )

    def run(self) -> dict[str, dict[str, Any]]:
        """Run or resume every stage. The caller must lock the work directory.

        Returns:
            The test metrics of each stage, by its name.
        """
        self._check_teacher_checkpoint()
        self._target = self._check_models()
        fingerprint = self.compute_fingerprint()
        self._select_images()
        pending = self._find_pending_stages()
        self._run_trials(pending)
        run_on_main_process(archive_stale_results, self.work_dir, fingerprint)
        run_on_main_process(self._archive_stale_stages, pending)
        results = {k: self._run_stage(s) for k, s in self.stages.items()}
        run_on_main_process(self._write_results, results)
        return {name: result.scores for name, result in results.items()}

"""Execution of the stages of sim-to-real training."""

import copy
import math
import os
import shutil
from pathlib import Path
from typing import Any

from mmengine import Config, DefaultScope

from mmsynssl.apis.training import train_in_directory
from mmsynssl.compat.checkpoints import (
    LAST_CHECKPOINT,
    find_checkpoint,
    find_latest_checkpoint,
)
from mmsynssl.compat.distributed import init_dist
from mmsynssl.engine.distributed import (
    lock_work_dir,
    print_on_main_process,
    run_on_main_process,
)
from mmsynssl.synthesis.objects.library import list_object_classes
from mmsynssl.utils import UserError, atomic_write, write_json
from mmsynssl.utils.file_index import format_examples
from mmsynssl.utils.files import PathLike
from mmsynssl.utils.resources import get_rank_cpu_count
from mmsynssl.visualization import Run, save_image
from mmsynssl.workflows.cache import (
    archive_stage,
    read_stage_result,
    run_stage,
)
from mmsynssl.workflows.fingerprint import (
    compute_config_fingerprint,
)
from mmsynssl.workflows.pseudo_boxes import count_pseudo_boxes
from mmsynssl.workflows.report import add_logged_scalars
from mmsynssl.workflows.results import (
    PREDICTIONS_FILE,
    archive_stale_results,
    write_results,
)
from mmsynssl.workflows.selftrain.scoring import (
    fingerprint_checkpoint,
    score_checkpoint,
)
from mmsynssl.workflows.selftrain.trial import run_trial_step
from mmsynssl.workflows.selftrain.unlabeled_images import (
    UnlabeledImageSet,
    build_unlabeled_image_set,
    list_images,
)
from mmsynssl.workflows.sim2real import report
from mmsynssl.workflows.sim2real.annotations import (
    Annotations,
    read_annotations,
)
from mmsynssl.workflows.sim2real.plan import (
    ADAPTED,
    SOURCE,
    SPEC_KEY,
    Sim2RealSpec,
    build_adaptation_config,
    build_scoring_config,
    list_rendered_datasets,
    plan_stages,
)
from mmsynssl.workflows.spec import parse_spec

# A copy of the last stage's checkpoint, to which the work directory refers.
_MODEL_FILE = 'detector.pth'
_IMAGE_LIST_FILE = 'images.json'
_EXCLUDED_IMAGES_FILE = 'excluded_images.json'
_ANNOTATION_FILE = 'real_annotations.json'


class _Sim2RealWorkflow:
    """Trains a detector on renders, and adapts it. See ``run_sim2real``."""

    def __init__(self, config: Config, meshes: PathLike) -> None:
        meshes = os.path.abspath(os.path.expanduser(meshes))
        values = config.get(SPEC_KEY) or {}
        self.spec = parse_spec(Sim2RealSpec, values, SPEC_KEY)
        self.pseudo_label = self.spec.parse_pseudo_label()
        self.classes = list_object_classes(meshes)
        self.stages = plan_stages(config, self.spec, meshes, self.classes)
        self.work_dir = Path(config.work_dir).absolute()
        self.annotations: Annotations | None = None
        self.images: UnlabeledImageSet | None = None
        self._memo: dict[str, Any] = {}
        latest = find_latest_checkpoint(self.work_dir)
        if latest is not None and latest.name != _MODEL_FILE:
            raise UserError(
                f'{self.work_dir} holds another run ({latest.name}). Choose '
                'another --work-dir.'
            )
        if self.work_dir.resolve().is_relative_to(Path(meshes).resolve()):
            raise UserError(
                f'{self.work_dir} is inside {meshes}, where it would count as '
                'a class. Choose another --work-dir.'
            )

    def _write_json(self, name: str, content: Any) -> None:
        run_on_main_process(write_json, self.work_dir / name, content)

    def select_images(
        self, directory: PathLike | None, annotations: Annotations | None
    ) -> None:
        """Set the real images that adapt and those that score."""
        self.annotations = annotations
        if annotations is not None:
            self._write_json(_ANNOTATION_FILE, annotations.content)
            for note in annotations.notes:
                print_on_main_process(note)
        if directory is None:
            del self.stages[ADAPTED]
            return
        paths, skipped = list_images([os.fspath(directory)])
        self.images = images = build_unlabeled_image_set(
            paths,
            annotations.image_paths if annotations else [],
            get_rank_cpu_count() - 1,
            skipped,
        )
        print_on_main_process(images.format_summary())
        self._write_json(_IMAGE_LIST_FILE, images.kept)
        self._write_json(
            _EXCLUDED_IMAGES_FILE,
            dict(unreadable=images.unreadable, evaluation=images.evaluation),
        )

    def _get_checkpoint(self, name: str) -> Path:
        return find_checkpoint(self.work_dir / name)

    def _build_training_config(self, name: str) -> Config:
        """Return a stage's config, without the weights that it starts from."""
        if name == SOURCE:
            return copy.deepcopy(self.stages[name])
        image_list = str(self.work_dir / _IMAGE_LIST_FILE)
        return build_adaptation_config(
            self.stages[name], self.spec, image_list
        )

    def _fingerprint_settings(self, name: str) -> dict[str, Any]:
        """Fingerprint a stage, except the weights that it starts from."""
        config = self.stages[name]
        if name == SOURCE:
            return compute_config_fingerprint(config, memo=self._memo)
        assert self.images is not None
        # The images count by their content, so that they may be moved.
        config = build_adaptation_config(config, self.spec, None)
        fingerprint = compute_config_fingerprint(config, memo=self._memo)
        return fingerprint | dict(images=self.images.fingerprint)

    def _fingerprint_stage(self, name: str) -> dict[str, Any]:
        """Fingerprint a stage whose predecessor is finished."""
        fingerprint = self._fingerprint_settings(name)
        if name == ADAPTED:
            fingerprint |= fingerprint_checkpoint(self._get_checkpoint(SOURCE))
        return fingerprint

    def _find_pending_stages(self) -> list[str]:
        """List the stages that are unfinished or stale, or follow one."""
        names = list(self.stages)
        while names and run_on_main_process(
            read_stage_result,
            self.work_dir / names[0],
            self._fingerprint_stage(names[0]),
        ):
            del names[0]
        return names

    def _run_trial(self, name: str) -> None:
        """Try a step on one scene, before the others are rendered."""
        print_on_main_process(f'Trying one step of {name}.')
        config = self._build_training_config(name)
        for dataset in list_rendered_datasets(config):
            dataset.render.scenes = 1
        run_trial_step(config, name)

    def _remove_stale_outputs(self, pending: list[str]) -> None:
        """Keep outputs of other inputs from passing for this run's."""
        for name in LAST_CHECKPOINT, _MODEL_FILE:
            (self.work_dir / name).unlink(missing_ok=True)
        if SOURCE in pending:
            archive_stage(self.work_dir / ADAPTED, 'The source stage must run')

    def _count_labels(self) -> list[str]:
        """Check the first pseudo-labels, and return notes on them."""
        if self.pseudo_label is None:
            return []
        counts = count_pseudo_boxes(
            self.stages[SOURCE],
            self._get_checkpoint(SOURCE),
            str(self.work_dir / _IMAGE_LIST_FILE),
            self.pseudo_label.threshold,
            self.pseudo_label.relative_threshold,
        )
        total = sum(counts.values())
        notes = [f'The source model labels {total:.2g} objects in an image.']
        if absent := [
            x for i, x in enumerate(self.classes) if i not in counts
        ]:
            notes.append(
                f'It finds no {format_examples(absent)}, so adaptation has no '
                'example of that.'
            )
        print(*notes, flush=True)
        return notes

    def _train_stage(self, name: str) -> list[str]:
        """Run or resume a stage, and return its notes."""

        def train(directory: Path) -> dict[str, Any]:
            config, notes = self._build_training_config(name), []
            if name == ADAPTED:
                config.load_from = str(self._get_checkpoint(SOURCE))
                notes = run_on_main_process(self._count_labels)
            print_on_main_process(f'Training {name}.')
            train_in_directory(config, directory)
            return dict(notes=notes)

        fingerprint = self._fingerprint_stage(name)
        return run_stage(self.work_dir / name, fingerprint, train)['notes']

    def _build_scoring_configs(self, name: str) -> dict[str, Config]:
        configs = {report.RENDERED: copy.deepcopy(self.stages[name])}
        if self.annotations is not None:
            configs[report.REAL] = build_scoring_config(
                self.stages[name],
                str(self.work_dir / _ANNOTATION_FILE),
                self.classes,
                self.annotations.has_masks,
            )
        return configs

    def _score_stage(self, name: str, config: Config, set_name: str) -> dict:
        metrics, _ = score_checkpoint(
            config,
            self._get_checkpoint(name),
            self.work_dir / name / f'scores_{set_name}',
            self._memo,
        )
        # A class without boxes has NaN, which JSON cannot represent.
        return {key: x for key, x in metrics.items() if not math.isnan(x)}

    def _publish_checkpoint(self) -> None:
        """Make the work directory stand for its last stage."""
        with atomic_write(self.work_dir / _MODEL_FILE) as path:
            shutil.copyfile(self._get_checkpoint([*self.stages][-1]), path)
        with atomic_write(self.work_dir / LAST_CHECKPOINT) as path:
            path.write_bytes(os.fsencode(self.work_dir / _MODEL_FILE))

    def _write_results(
        self, scores: report.Scores, notes: list[str], views: list[dict]
    ) -> None:
        paths = self.annotations.image_paths if self.annotations else []
        if self.annotations is None:
            notes.insert(0, 'To score real images, give --annotations.')
        else:
            summary = f'{len(paths):,} real images are scored.'
            notes[:0] = [summary, *self.annotations.notes]
            if report.is_worse_on_real_images(scores, ADAPTED, SOURCE):
                notes.insert(
                    0,
                    'Adaptation lowered the AP50 of the real images, so use '
                    f'{self.work_dir / SOURCE} as the checkpoint.',
                )
        if self.images is not None:
            notes.append(self.images.format_summary())
        paths = self.images.kept if self.images else paths
        detections = report.draw_detections(
            report.load_real_images(paths) or [view['img'] for view in views],
            {name: self._get_checkpoint(name) for name in self.stages},
        )
        save_image(self.work_dir / PREDICTIONS_FILE, detections)
        runs = [Run(name) for name in self.stages]
        for run in runs:
            run.facts['Checkpoint'] = str(self._get_checkpoint(run.name))
            add_logged_scalars(run, self.work_dir / run.name)
        subject = 'real images' if paths else 'renders'
        images = {
            f'Detections in {subject}': detections,
            'Renders with their labels': report.draw_rendered_views(
                views, self.classes
            ),
        }
        runs.append(Run(self.work_dir.name, images=images))
        table = report.build_table(scores, self.classes, ' '.join(notes))
        write_results(self.work_dir, table, scores, runs=runs)
        print(table, flush=True)

    def run(self) -> report.Scores:
        """Run or resume every stage, and write the results."""
        pending = self._find_pending_stages()
        for name in pending:
            self._run_trial(name)
        fingerprint = [
            [self._fingerprint_settings(name) for name in self.stages],
            self.annotations and self.annotations.content,
        ]
        run_on_main_process(archive_stale_results, self.work_dir, fingerprint)
        run_on_main_process(self._remove_stale_outputs, pending)
        scores, notes = {}, []
        for name in self.stages:
            notes += self._train_stage(name)
            scores[name] = {
                set_name: self._score_stage(name, config, set_name)
                for set_name, config in self._build_scoring_configs(
                    name
                ).items()
            }
        run_on_main_process(self._publish_checkpoint)
        # All ranks take part, in case the views must be rendered again.
        views = report.load_rendered_views(self.stages[SOURCE])
        run_on_main_process(self._write_results, scores, notes, views)
        return scores


def run_sim2real(
    config: Config,
    meshes: PathLike,
    image_directory: PathLike | None = None,
    annotation_file: PathLike | None = None,
    annotated_image_directory: PathLike | None = None,
) -> report.Scores:
    """Render meshes, train a detector, and adapt it to real images.

    Finished stages are reused, and an interrupted one is resumed. Every rank
    must call this function.

    Args:
        config: A config such as ``mmsynssl::sim2real/rtmdet_2h.py``. Its
            ``work_dir`` receives a directory for each stage and
            ``report.html``, and then stands for the last stage's checkpoint.
        meshes: A directory with a directory of meshes for each class.
        image_directory: Unlabeled real images. Without them, only the stage
            ``source`` runs.
        annotation_file: A COCO file of real images that score each stage.
            Neither they nor their copies are trained on.
        annotated_image_directory: See ``read_annotations``.

    Returns:
        The COCO metrics by stage, and then by ``'rendered'`` or ``'real'``.

    Raises:
        UserError: If the config or an input is invalid, a trial step fails, or
            the source model detects nothing in the unlabeled images.
    """
    launcher = config.get('launcher', 'none')
    init_dist(launcher, **config.get('env_cfg', {}).get('dist_cfg', {}))
    scope = config.get('default_scope') or 'mmdet'
    with DefaultScope.overwrite_default_scope(scope):
        workflow = _Sim2RealWorkflow(config, meshes)
        annotations = annotation_file and run_on_main_process(
            read_annotations,
            annotation_file,
            workflow.classes,
            annotated_image_directory,
            image_directory,
        )
        with lock_work_dir(workflow.work_dir):
            workflow.select_images(image_directory, annotations or None)
            return workflow.run()

"""Collecting the logs, scores and checkpoints of runs into a report."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from mmsynssl.compat.checkpoints import find_latest_checkpoint, read_checkpoint
from mmsynssl.utils import UserError, hash_file, hash_settings
from mmsynssl.utils.files import PathLike
from mmsynssl.utils.images import read_image
from mmsynssl.visualization import Run, read_tables, write_report
from mmsynssl.workflows.fingerprint import (
    TRAINING_KEYS,
    VALIDATION_KEYS,
    flatten_dict,
    select_settings,
)
from mmsynssl.workflows.probe import build_probe_table, is_probe_data_modified
from mmsynssl.workflows.report_images import ModelVisualizer
from mmsynssl.workflows.results import PREDICTIONS_CAPTION, PREDICTIONS_FILE

_UNPLOTTED_SCALARS = 'step', 'iter', 'epoch', 'base_lr', 'memory', 'data_time'


def add_logged_scalars(run: Run, work_dir: Path) -> None:
    """Add the curves and last validation scores of one seed to ``run``.

    Args:
        run: The entry of the report, which is modified.
        work_dir: The work directory. The logs of all restarts are merged.
    """
    curves: dict[str, dict[int, float]] = defaultdict(dict)
    scores: dict[str, float] = {}
    for path in sorted(work_dir.glob('*/vis_data/scalars.json')):
        # The last line of a killed run may be incomplete.
        for line in path.read_text().split('\n')[:-1]:
            record = json.loads(line)
            is_training = 'loss' in record
            values = {
                name: value
                for name, value in record.items()
                if name not in _UNPLOTTED_SCALARS
                and (is_training or name != 'time')
                and isinstance(value, int | float)
            }
            for name, value in values.items():
                curves[name][record['step']] = value
            scores = scores if is_training else values
    for name, curve in curves.items():
        run.curves.setdefault(name, []).append(curve)
    for name, value in scores.items():
        run.scores.setdefault(f'Validation: {name}', []).append(value)


def _list_study_runs(work_dir: Path) -> Iterator[tuple[str, Path]]:
    """Yield the row and directory of each finished run of a study."""
    directories: dict[tuple[str, int], Path] = {}
    for path in sorted(work_dir.glob('scores*.json')):
        for run in json.loads(path.read_text()).get('runs', ()):
            directory = work_dir / run['row'] / Path(run['work_dir']).name
            directories.setdefault((run['row'], run['seed']), directory)
    for (row, _), directory in directories.items():
        yield row, directory


class _RunCollector:
    """Merges work directories that differ only in the seed into one run."""

    def __init__(self, image_directory: PathLike | None) -> None:
        self.visualizer = ModelVisualizer(image_directory)
        self.runs: list[Run] = []
        self._runs_by_recipe: dict[str, tuple[Run, list[int]]] = {}
        self._probe_variants: dict[str, list[Any]] = defaultdict(list)

    def add_work_dir(self, work_dir: Path, row: str = '') -> None:
        run = Run(row or str(work_dir))
        checkpoint_path = find_latest_checkpoint(work_dir)
        if checkpoint_path is not None:
            run = self._add_checkpoint(run, checkpoint_path, work_dir, row)
        add_logged_scalars(run, work_dir)
        run.tables += read_tables(work_dir)
        if (path := work_dir / PREDICTIONS_FILE).is_file():
            image = Image.fromarray(read_image(path))
            run.images.setdefault(PREDICTIONS_CAPTION, image)
        if not (checkpoint_path or run.curves or run.tables):
            raise UserError(
                f'{work_dir} holds no log, checkpoint or table. Give the work '
                'directory of a training run, a study or a benchmark.'
            )
        if checkpoint_path is None:
            self.runs.append(run)

    def _add_checkpoint(
        self, run: Run, path: Path, work_dir: Path, row: str
    ) -> Run:
        """Return ``run``, or the earlier run of which it is another seed."""
        checkpoint, digest = read_checkpoint(path), hash_file(path)
        meta = checkpoint.get('meta', {})
        settings = select_settings(
            meta.get('settings', {}), (*TRAINING_KEYS, *VALIDATION_KEYS)
        )
        run.settings = {
            key: str(value)
            for key, value in flatten_dict(settings).items()
            if key != 'randomness.seed'
        }
        recipe = hash_settings(
            [run.settings or run.name, row, meta.get('iter')]
        )
        earlier_run, seeds = self._runs_by_recipe.get(recipe, (run, []))
        # Pooling a copy of a run would understate the standard deviation.
        if not seeds or meta.get('seed') in seeds:
            self._runs_by_recipe.setdefault(recipe, (run, [meta.get('seed')]))
            self.runs.append(run)
            self.visualizer.draw_checkpoint(run, checkpoint, path)
        else:
            run = earlier_run
            seeds.append(meta['seed'])
        run.facts['Steps'] = str(meta.get('iter', ''))
        run.facts[f'Seed {meta.get("seed")}'] = (
            f'{work_dir.name}/{path.name} ({digest[:12]})'
        )
        state = checkpoint.get('message_hub', {}).get('runtime_info', {})
        if (note := state.get('adaptation_note')) and note not in run.notes:
            run.notes.append(note)
        self._add_probes(run, work_dir, digest)
        return run

    def _add_probes(self, run: Run, work_dir: Path, digest: str) -> None:
        scores: dict[str, Any] = {}
        for path in sorted(work_dir.glob('probe*.json')):
            result = json.loads(path.read_text())
            if result.get('checkpoint_sha256') != digest:
                reason = 'it is of other weights'
            elif is_probe_data_modified(result['data']):
                reason = f'the images in {result["data"]["folder"]} changed'
            else:
                scores |= self._name_probe_scores(result)
                continue
            run.notes.append(f'{path} is omitted: {reason}. Probe again.')
        for name, value in scores.items():
            run.scores.setdefault(name, []).append(value)

    def _name_probe_scores(self, result: Mapping[str, Any]) -> dict[str, Any]:
        """Name scores so that only those of equal protocols share a row."""
        table = build_probe_table(result)
        variant = result['protocol'], result['data'].get('fingerprint')
        variants = self._probe_variants[table.title]
        if variant not in variants:
            variants.append(variant)
        if index := variants.index(variant):
            table.title += f' (variant {index + 1})'
        return {
            f'{table.title}: {layer}, {column}': value
            for layer, *values in table.rows
            for column, value in zip(table.columns[1:], values)
        }


def generate_report(
    work_dirs: Sequence[PathLike],
    output_path: PathLike,
    image_directory: PathLike | None = None,
) -> None:
    """Write one HTML page that compares the scores, images and curves of runs.

    Runs that differ only in their seed are shown as one, with the standard
    deviation of their scores and the first run's name and images.

    Args:
        work_dirs: The work directories. That of a study stands for its rows.
        output_path: The page to write.
        image_directory: Images to predict on. By default, ten samples.
    """
    collector = _RunCollector(image_directory)
    for work_dir in map(Path, work_dirs):
        for row, directory in _list_study_runs(work_dir):
            collector.add_work_dir(directory, row)
        collector.add_work_dir(work_dir)
    write_report(output_path, collector.runs)

"""The table of a benchmark suite, with the paper's scores where they apply."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsynssl.visualization import Table
from mmsynssl.workflows.benchmark_suites import BenchmarkSpec
from mmsynssl.workflows.fingerprint import (
    TEST_KEYS,
    TRAINING_KEYS,
    flatten_dict,
    select_settings,
)

#: The column title of each initialization, by its key in ``scores.json``.
COLUMN_TITLES = dict(ours='Ours', random='Random', data_init='Data-dependent')
_NOTE = (
    'Ours is the checkpoint. Controls have its network and preprocessing. '
    'Each score is of the last step of one seed.'
)
_PAPER_NOTE = (
    ' Paper is what She & Xu (2021) report for their own pre-training. It is '
    'shown only for their network, the whole test set and an unchanged '
    'protocol.'
)


def find_missing_files(spec: BenchmarkSpec, config: Config) -> list[str]:
    """Return the keys in ``spec.files`` whose files do not exist."""
    values = flatten_dict(config)
    return [
        key
        for key in spec.files
        if not Path(
            values.get(f'{key.rpartition(".")[0]}.data_root') or '',
            values[key] or '',
        ).is_file()
    ]


def get_protocol(config: Config) -> dict[str, Any]:
    """Return the settings that determine scores, but for paths and seeds."""
    settings = select_settings(config.to_dict(), (*TRAINING_KEYS, *TEST_KEYS))
    return {
        key: value
        for key, value in flatten_dict(settings).items()
        if not key.endswith(('data_root', 'seed'))
    }


def select_metrics(
    spec: BenchmarkSpec, metrics: Mapping[str, Any]
) -> dict[str, Any]:
    """Select the metrics to show, each with the paper's score or ``None``."""
    names = [k for k, v in metrics.items() if isinstance(v, int | float)]
    selected: dict[str, Any] = {}
    for pattern, paper_score in spec.scores.items():
        for name in names:
            if re.fullmatch(pattern, name):
                selected.setdefault(name, paper_score)
    return selected or dict.fromkeys(names)


def build_benchmark_table(result: Mapping[str, Any]) -> Table:
    """Tabulate the result of ``run_benchmark``, with a row for each metric."""
    parts = result['parts']
    initializations = [
        key
        for key in COLUMN_TITLES
        if any(key in part['runs'] for part in parts.values())
    ]
    rows = [
        [name, metric]
        + [
            part['runs'].get(key, {}).get('metrics', {}).get(metric)
            for key in initializations
        ]
        + [paper_score]
        for name, part in parts.items()
        for metric, paper_score in part['paper'].items()
    ]
    columns = ['Benchmark', 'Metric']
    columns += [COLUMN_TITLES[key] for key in initializations]
    note = _NOTE
    if any(row[-1] is not None for row in rows):
        columns.append('Paper')
        note += _PAPER_NOTE
    for name, reason in result['skipped'].items():
        note += f' Not run: {name}, {reason}.'
    cells = [
        ['' if value is None else value for value in row[: len(columns)]]
        for row in rows
    ]
    title = f'{result["suite"]} on {result["checkpoint"]}'
    return Table(title, columns, cells, note)

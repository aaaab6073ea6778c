"""Measure the speed table: each of our jobs beside its peer, in one run."""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import describe_hardware
from rows import SpeedBenchmark

from mmsynssl.utils import UserError, write_json

ROW_NAMES = [
    name.removeprefix('measure_')
    for name in vars(SpeedBenchmark)
    if name.startswith('measure_')
]


def _round_down(ratio: float) -> float:
    scale = 100 if ratio < 10 else 10
    return math.floor(ratio * scale) / scale


def format_table(rows: dict[str, dict[str, Any]]) -> str:
    """Format the rows in Markdown, with the hardware of each."""
    lines = [
        '| Row | Unit | Ours | Peer | Ratio | The peer |',
        '|---|---|---|---|---|---|',
    ]
    notes, names_by_hardware = [], {}
    for name in ROW_NAMES:
        if name not in rows:
            lines.append(f'| `{name}` | | | | | not measured |')
            continue
        row = rows[name]
        ratio = _round_down(row['ours'] / row['peer'])
        rates = ' | '.join(
            f'{float(f"{row[key]:.3g}"):g}' for key in ('ours', 'peer')
        )
        lines.append(
            f'| `{name}` | {row["unit"]} | {rates} | **{ratio}x** | '
            f'{row["settings"]} |'
        )
        hardware = row['hardware'].items()
        text = ', '.join(f'{key} {value}' for key, value in hardware if value)
        names_by_hardware.setdefault(text, []).append(f'`{name}`')
        timing = row.get('details', {}).get('ours', {})
        if timing.keys() >= {'step_ms', 'waiting'}:
            notes.append(
                f'`{name}` {timing["step_ms"]:.1f} ms, {timing["waiting"]:.1%}'
            )
    lines.append('')
    for text, names in names_by_hardware.items():
        scope = f' of {", ".join(names)}' * (len(names_by_hardware) > 1)
        lines.append(f'Hardware{scope}: {text}.')
    if notes:
        lines.append(f'Our step, and its wait for data: {"; ".join(notes)}.')
    return '\n'.join(lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add('rows', nargs='*', help=f'some of {", ".join(ROW_NAMES)}; default all')
    add('--out', type=Path, default='work_dirs/speed.json')
    add('--table', action='store_true', help='only print the rows in --out')
    add('--seconds', type=float, default=6, help='duration of each timing')
    add('--tiny', action='store_true', help='check that it runs; save nothing')
    add('--blender-python', help='an interpreter that has bpy')
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROW_NAMES):
        parser.error(f'no row {min(unknown)!r}; use {", ".join(ROW_NAMES)}')
    return args


def main() -> None:
    """Measure the rows. Naming some keeps the saved results of the others."""
    args = parse_arguments()
    results = {}
    if (args.rows or args.table) and not args.tiny and args.out.exists():
        results = json.loads(args.out.read_text())
    names = [] if args.table else args.rows or ROW_NAMES
    hardware = describe_hardware()
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark = SpeedBenchmark(
            Path(temporary_directory),
            hardware,
            args.seconds,
            args.tiny,
            args.blender_python,
        )
        for name in names:
            print(f'Measuring {name}', flush=True)
            results.pop(name, None)
            try:
                row = results[name] = getattr(benchmark, f'measure_{name}')()
                row['hardware'] = hardware
                print(f'{name}: {row["ours"] / row["peer"]:.3g}x', flush=True)
            except (
                UserError,
                subprocess.CalledProcessError,
                OSError,
            ) as error:
                print(f'{name} is left out: {error}', file=sys.stderr)
            if not args.tiny:
                write_json(args.out, results)
    print(format_table(results))
    if names and not results.keys() & names:
        sys.exit('No row could be measured.')


if __name__ == '__main__':
    main()

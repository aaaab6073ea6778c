"""``mmsynssl check``."""

import argparse
from pathlib import Path

from mmsynssl.utils import UserError

_MAX_SHOWN_PROBLEMS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of the command to ``parser``."""
    parser.add_argument(
        'source',
        metavar='SOURCE',
        type=Path,
        nargs='?',
        help='a store or any source of `pack` (default: the installation)',
    )
    parser.add_argument(
        '--all',
        action='store_true',
        help='read every view, and not only the last of each scene',
    )


def _check_data(root: Path, every_view: bool) -> list[str]:
    """Print a summary of each split of ``root``, and return the problems."""
    from mmsynssl.datasets.sources import open_source
    from mmsynssl.datasets.splits import (
        Split,
        describe_overlap,
        find_split_directories,
    )
    from mmsynssl.datasets.validation import (
        diagnose_source,
        find_invalid_views,
    )

    problems, splits = [], {}
    for name, directory in (
        find_split_directories(root) or {'': root}
    ).items():
        source = open_source(directory)
        splits[name] = Split.from_source(source)
        print(
            f'{directory}: {len(source.counts):,} scenes, '
            f'{source.counts.sum():,} views'
        )
        if invalid_views := find_invalid_views(source, every_view):
            problems += invalid_views
            continue
        diagnosis, source_problems = diagnose_source(source)
        problems += source_problems
        print(
            f'  median depth {diagnosis.depth:.3g} m; normals are '
            f'{diagnosis.disagreement:.1f} degrees from those of the depth'
        )
    if len(splits) == 2 and (overlap := describe_overlap(**splits)):
        problems.insert(0, overlap)
    return problems


def run(args: argparse.Namespace) -> None:
    """Check ``args.source``, or the installation if there is none."""
    if args.source is None:
        from mmsynssl.cli.installation import check_installation

        problems = check_installation()
    else:
        problems = _check_data(args.source, args.all)
    if problems:
        summary = f'Found {len(problems)} problem(s):'
        raise UserError('\n'.join([summary, *problems[:_MAX_SHOWN_PROBLEMS]]))
    print('No problems found.')

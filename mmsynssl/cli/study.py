"""``mmsynssl study``."""

import argparse

from mmsynssl.cli.options import add_overrides, parse_positive_int
from mmsynssl.utils import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of this subcommand to ``parser``."""
    parser.add_argument(
        'study',
        metavar='STUDY',
        help='a file, or a shipped name such as table6_small',
    )
    parser.add_argument(
        '--work-dir', help='output directory; default work_dirs/studies/<name>'
    )
    parser.add_argument(
        '--train-only',
        action='store_true',
        help='score on the training split alone, to choose between rows',
    )
    parser.add_argument(
        '--seeds', type=int, nargs='+', help="replace the study's seeds"
    )
    parser.add_argument('--rows', nargs='+', help='run only these rows')
    parser.add_argument(
        '--jobs',
        type=parse_positive_int,
        default=1,
        help='number of concurrent runs (default %(default)s)',
    )
    add_overrides(parser)


def run(args: argparse.Namespace) -> None:
    """Run the subcommand with the parsed ``args``."""
    from mmsynssl.workflows.study import build_study_table, run_study

    result = run_study(
        args.study,
        args.work_dir,
        args.cfg_options,
        args.seeds,
        args.rows,
        args.train_only,
        args.jobs,
        [name.removesuffix('.py') for name in args.modules],
    )
    print(build_study_table(result))
    print(f'Report: {result["report"]}')
    if failures := result['failures']:
        lines = (f'{name}: {reason}' for name, reason in failures.items())
        raise UserError('\n'.join(['These runs failed:', *lines]))

"""``mmsynssl report``."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of this subcommand to ``parser``."""
    parser.add_argument(
        'work_dirs',
        metavar='WORK_DIR',
        nargs='+',
        help='work directories of runs, benchmarks or studies',
    )
    parser.add_argument(
        '--out',
        metavar='F.html',
        default='work_dirs/report.html',
        help='the page to write (default %(default)s)',
    )
    parser.add_argument(
        '--photos',
        metavar='DIR',
        help='images to predict on; default: ten samples',
    )


def run(args: argparse.Namespace) -> None:
    """Run the subcommand with the parsed ``args``."""
    from mmsynssl.workflows.report import generate_report

    generate_report(args.work_dirs, args.out, args.photos)
    print(f'Wrote {args.out}')

"""``mmsynssl quickstart``, which ``make quickstart`` calls."""

import argparse

from mmsynssl.cli.options import add_overrides


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of this subcommand to ``parser``."""
    parser.add_argument(
        '--photos',
        metavar='DIR',
        help='real images to adapt to; default: ten samples',
    )
    parser.add_argument(
        '--work-dir',
        default='work_dirs/quickstart',
        help='output directory (default %(default)s)',
    )
    add_overrides(parser)


def run(args: argparse.Namespace) -> None:
    """Run the subcommand with the parsed ``args``."""
    from mmsynssl.workflows.quickstart import run_quickstart

    report_path = run_quickstart(args.work_dir, args.photos, args.cfg_options)
    print(
        f'Open {report_path}. To score the encoder on labeled images:\n'
        f'  mmsynssl probe {args.work_dir} DIR'
    )

"""``mmsynssl convert``: write a store as ordinary files."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of the command to ``parser``."""
    parser.add_argument(
        'store',
        metavar='STORE',
        type=Path,
        help='the output of `mmsynssl render` or `mmsynssl pack`',
    )
    parser.add_argument(
        '--to',
        required=True,
        type=str.lower,
        choices=('coco', 'mmseg'),
        help='boxes and instance masks in a COCO file, or PNG class maps',
    )
    parser.add_argument(
        '--out',
        required=True,
        type=Path,
        metavar='DIR',
        help='a new directory, or a conversion to resume',
    )


def run(args: argparse.Namespace) -> None:
    """Convert ``args.store``."""
    from mmsynssl.datasets.conversion import convert_store

    convert_store(args.store, args.to, args.out)
    print(f'{args.out} is complete.')

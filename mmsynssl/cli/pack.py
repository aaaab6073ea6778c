"""``mmsynssl pack``."""

import argparse
from pathlib import Path

from mmsynssl.cli.options import parse_image_size, parse_positive_int
from mmsynssl.utils import UserError

_MIN_SIZE, _MAX_SIZE = 8, 4096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of the command to ``parser``."""
    parser.add_argument(
        'source',
        metavar='SOURCE',
        type=Path,
        help='SceneNet RGB-D, Hypersim, BlenderProc HDF5 or plain directories',
    )
    parser.add_argument(
        'out',
        metavar='OUT',
        type=Path,
        help='a new directory, or a store to resume or extend',
    )
    parser.add_argument(
        '--size',
        type=parse_image_size,
        metavar='WxH',
        help="resize the views to this size (default: the source's)",
    )
    parser.add_argument(
        '--workers',
        type=parse_positive_int,
        help='processes (default: one for each CPU)',
    )
    parser.add_argument(
        '--no-check',
        action='store_true',
        help='pack even if the conventions look wrong',
    )


def run(args: argparse.Namespace) -> None:
    """Pack each split of ``args.source``."""
    if not all(_MIN_SIZE <= length <= _MAX_SIZE for length in args.size or ()):
        raise UserError(
            f'--size takes dimensions from {_MIN_SIZE} to {_MAX_SIZE}.'
        )

    from mmsynssl.datasets.packing import pack_source
    from mmsynssl.datasets.splits import find_split_directories

    directories = find_split_directories(args.source) or {'': args.source}
    for split, root in directories.items():
        output_directory = args.out / split
        pack_source(
            root, output_directory, args.size, args.workers, not args.no_check
        )
        print(f'{output_directory} is complete.')

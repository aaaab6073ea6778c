"""``mmsynssl browse``."""

import argparse

from mmsynssl.cli.options import parse_positive_int
from mmsynssl.utils import UserError

_MAX_PAIR_COUNT = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of the command to ``parser``."""
    parser.add_argument(
        'source',
        metavar='SOURCE',
        help='a store, SceneNet RGB-D, or a config to see its augmentation',
    )
    parser.add_argument(
        '--out',
        metavar='F.png',
        default='work_dirs/browse.png',
        help='a .png or .jpg file (default %(default)s)',
    )
    parser.add_argument(
        '--count',
        type=parse_positive_int,
        default=8,
        help=f'pairs to draw, at most {_MAX_PAIR_COUNT} (default %(default)s)',
    )
    parser.add_argument(
        '--seed', type=int, default=0, help='random seed (default %(default)s)'
    )


def run(args: argparse.Namespace) -> None:
    """Save a contact sheet of random pairs of ``args.source``."""
    if args.count > _MAX_PAIR_COUNT:
        raise UserError(f'--count takes at most {_MAX_PAIR_COUNT} pairs.')
    if not args.out.lower().endswith(('.png', '.jpg', '.jpeg')):
        raise UserError(f'--out takes a .png or .jpg file, not {args.out}.')

    from mmsynssl.visualization import save_image
    from mmsynssl.workflows.browse import (
        draw_dataset_samples,
        open_view_dataset,
    )

    dataset = open_view_dataset(args.source)
    save_image(args.out, draw_dataset_samples(dataset, args.count, args.seed))
    print(
        f'Drew {args.count} of {len(dataset):,} pairs from '
        f'{len(dataset.scenes):,} scenes in {args.out}'
    )

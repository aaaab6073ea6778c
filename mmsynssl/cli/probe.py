"""``mmsynssl probe``."""

import argparse

from mmsynssl.cli.options import add_checkpoint, parse_positive_int
from mmsynssl.utils import write_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of this subcommand to ``parser``."""
    add_checkpoint(parser)
    parser.add_argument(
        'data_root',
        metavar='DIR',
        help='a directory with train/<class>/ and val/<class>/',
    )
    parser.add_argument(
        '--out',
        metavar='F.json',
        help="write the scores; a report shows a work directory's probe*.json",
    )
    parser.add_argument(
        '--size',
        type=parse_positive_int,
        help="image size in pixels; default: the encoder's",
    )
    parser.add_argument(
        '--max-train',
        type=parse_positive_int,
        default=10_000,
        help='maximum number of training images (default %(default)s)',
    )
    parser.add_argument(
        '--seed', type=int, default=0, help='seed of the random weights'
    )


def run(args: argparse.Namespace) -> None:
    """Run the subcommand with the parsed ``args``."""
    from mmsynssl.workflows.probe import build_probe_table, run_probe

    result = run_probe(
        args.checkpoint, args.data_root, args.size, args.max_train, args.seed
    )
    print(build_probe_table(result))
    if args.out:
        write_json(args.out, result)

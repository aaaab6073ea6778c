"""The command ``mmsynssl selftrain``."""

import argparse
import re

from mmsynssl.cli.options import add_runner_options, get_runner_overrides
from mmsynssl.utils import UserError


def _parse_ignore_value(text: str) -> int | str:
    if text.strip().isdecimal():
        return int(text)
    if not re.fullmatch(r'#[0-9a-fA-F]{6}', text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither an integer of at least 0 nor '#rrggbb'"
        )
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'config',
        help='a file, or mmsynssl::<path>; without --data, it needs a '
        'selftrain key',
    )
    parser.add_argument(
        '--data',
        metavar='DIR',
        help='segmentation data: images/{train,val}, masks/{train,val}, '
        'photos and optionally classes.txt',
    )
    parser.add_argument(
        '--ignore-value',
        type=_parse_ignore_value,
        metavar='N',
        help="the value or '#rrggbb' of unlabeled pixels in the masks of "
        '--data; default 255 for masks of class indices',
    )
    add_runner_options(parser)


def run(args: argparse.Namespace) -> None:
    if args.ignore_value is not None and args.data is None:
        raise UserError('--ignore-value needs --data.')

    from mmsynssl.apis import load_config
    from mmsynssl.config.loading import apply_overrides
    from mmsynssl.workflows.selftrain.workflow import (
        run_selftrain,
        use_data_directory,
    )

    config = load_config(args.config)
    options = get_runner_overrides(args, config)
    if args.amp:
        options['optim_wrapper.type'] = 'AmpOptimWrapper'
    apply_overrides(config, options)
    if args.data is not None:
        use_data_directory(config, args.data, args.ignore_value)
    apply_overrides(config, args.cfg_options)
    run_selftrain(config)

"""Arguments that several subcommands share."""

import argparse
import os
import re
from collections.abc import Callable
from typing import Any


class _OverridesAction(argparse.Action):
    """MMEngine's ``DictAction``, imported only when it is used."""

    def __call__(
        self, parser: Any, namespace: Any, values: Any, *_: Any
    ) -> None:  # type: ignore[override]
        from mmengine import DictAction

        if invalid := [value for value in values if '=' not in value]:
            parser.error(f'--cfg-options takes KEY=VALUE, not {invalid[0]!r}')
        DictAction([], self.dest)(parser, namespace, values)


def parse_positive_int(text: str) -> int:
    """Parse an integer of at least 1, as an argparse ``type``."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f'{text} is not at least 1')
    return int(text)


def build_int_pair_parser(
    separator: str, example: str
) -> Callable[[str], tuple[int, int]]:
    """Build an argparse ``type`` that parses two non-negative integers.

    Args:
        separator: A regular expression for the text between the integers.
        example: A valid value, for the error message.

    Returns:
        A function from the argument's text to the pair.
    """

    def parse_pair(text: str) -> tuple[int, int]:
        match = re.fullmatch(rf'(\d+)\s*{separator}\s*(\d+)', text.strip())
        if not match:
            raise argparse.ArgumentTypeError(
                f'{text!r} is not of the form {example}'
            )
        return int(match[1]), int(match[2])

    return parse_pair


parse_image_size = build_int_pair_parser('[xX×]', '320x240')


def add_checkpoint(parser: argparse.ArgumentParser) -> None:
    """Add the positional argument ``CKPT`` to ``parser``."""
    parser.add_argument(
        'checkpoint', metavar='CKPT', help='a checkpoint or a work directory'
    )


def add_overrides(parser: argparse.ArgumentParser) -> None:
    """Add ``--cfg-options`` to ``parser``."""
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action=_OverridesAction,
        default={},
        metavar='KEY=VALUE',
        help='override config keys, as in train_cfg.max_iters=100',
    )


def add_launcher(parser: argparse.ArgumentParser) -> None:
    """Add ``--launcher`` to ``parser``.

    Under torchrun it defaults to ``pytorch``, because processes that do not
    form a group would write to the same files.
    """
    parser.add_argument(
        '--launcher',
        choices=['none', 'pytorch', 'slurm', 'mpi'],
        default='pytorch' if 'TORCHELASTIC_RUN_ID' in os.environ else 'none',
        help='the job launcher; torchrun is detected',
    )


def add_runner_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that mmpretrain's train.py and test.py share."""
    parser.add_argument(
        '--work-dir',
        help='the output directory; default work_dirs/<config name>',
    )
    parser.add_argument(
        '--amp', action='store_true', help='use mixed precision'
    )
    parser.add_argument(
        '--no-pin-memory', action='store_true', help='do not pin batches'
    )
    add_overrides(parser)
    add_launcher(parser)
    parser.add_argument(
        '--local-rank',
        '--local_rank',
        type=int,
        default=0,
        help=argparse.SUPPRESS,
    )


def get_runner_overrides(
    args: argparse.Namespace, config: Any
) -> dict[str, Any]:
    """Convert the options of ``add_runner_options`` to config overrides.

    Args:
        args: The parsed arguments. The caller handles ``--amp`` and
            ``--cfg-options``.
        config: The config that the overrides are for.

    Returns:
        Values by dotted key.
    """
    from mmsynssl.config.loading import DATALOADER_KEYS

    os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    options: dict[str, Any] = dict(
        launcher=args.launcher, work_dir=args.work_dir or config.work_dir
    )
    for loader in filter(config.get, DATALOADER_KEYS):
        if args.no_pin_memory:
            options[f'{loader}.pin_memory'] = False
        if getattr(args, 'no_persistent_workers', False):
            options[f'{loader}.persistent_workers'] = False
    return options

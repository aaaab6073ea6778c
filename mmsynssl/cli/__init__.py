"""The ``mmsynssl`` command.

Each subcommand is a module with ``add_arguments(parser)`` and ``run(args)``.
It imports large libraries inside ``run``, so that ``--help`` is fast.
"""

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Sequence

from mmsynssl.compat import install_logging_patches
from mmsynssl.compat.platforms import get_platform_error
from mmsynssl.version import __version__

COMMANDS = {
    'quickstart': 'render, pre-train and report in minutes, with no data',
    'train': 'train a model from a config',
    'test': 'score a checkpoint as its config says',
    'selftrain': 'improve a dense model with unlabeled images',
    'sim2real': 'train a detector for real images from meshes',
    'render': 'render furnished rooms, or labeled views of your meshes',
    'convert': 'write a rendered store as COCO or mmsegmentation files',
    'pack': 'convert a dataset to the packed store',
    'check': 'validate a dataset or the install',
    'browse': 'draw samples of a dataset with their labels',
    'probe': 'score each layer of an encoder on a labeled directory',
    'benchmark': 'score weights on a suite of transfer tasks',
    'study': 'train and score several configs at several seeds',
    'export': 'write a backbone for OpenMMLab, torchvision, timm or ONNX',
    'predict': 'predict normals, depth, contours or classes for images',
    'report': 'write one self-contained HTML page about runs',
    'run': "run another library's tool, or a script, with our patches",
}
_SIGTERM_MESSAGE = (
    'Stopped by SIGTERM. Finished work is kept: repeat the command to '
    'continue, adding --resume if it is `train`.'
)


def _import_user_modules(modules: Sequence[str]) -> None:
    """Import ``modules``, with the current directory added to ``sys.path``."""
    from mmsynssl.utils import UserError

    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # last, so that it shadows no library
    for name in modules:
        try:
            importlib.import_module(name.removesuffix('.py'))
        except ModuleNotFoundError as error:
            raise UserError(
                f'Cannot import {name}: {error}. Name a module in the current '
                'directory or on PYTHONPATH.'
            ) from error


def _parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog='mmsynssl',
        description='Vision models from synthetic scenes and unlabeled '
        'images.',
    )
    parser.add_argument('--version', action='version', version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar='COMMAND')
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=summary,
            description=f'{summary[0].upper()}{summary[1:]}.',
        )
        if argv and argv[0] == name:
            if message := get_platform_error():
                sys.exit(f'mmsynssl: {message}')
            module = importlib.import_module(f'{__name__}.{name}')
            module.add_arguments(subparser)
            subparser.add_argument(
                '--import',
                dest='modules',
                action='append',
                default=[],
                metavar='MODULE',
                help='first import a module that registers your own classes',
            )
            subparser.set_defaults(run=module.run)
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> None:
    """Run a subcommand. Invalid input prints one message and exits with 1.

    Args:
        argv: The arguments after the program name; by default, ``sys.argv``'s.
    """
    args = _parse_arguments(sys.argv[1:] if argv is None else argv)
    # These modules need Linux, so they are imported after the platform check.
    from mmsynssl.cli.messages import TRACEBACK_VARIABLE, format_error
    from mmsynssl.utils.signals import TerminationRequested, sigterm

    install_logging_patches()
    # Pillow warns only about sizes that are rejected anyway.
    warnings.filterwarnings('ignore', 'Image size .* exceeds limit')
    try:
        with sigterm.watch():
            _import_user_modules(args.modules)
            args.run(args)
    except KeyboardInterrupt:
        sys.exit(130)
    except TerminationRequested:
        print(f'mmsynssl: {_SIGTERM_MESSAGE}', file=sys.stderr)
        raise
    except Exception as error:
        if os.environ.get(TRACEBACK_VARIABLE) or not (
            message := format_error(error)
        ):
            raise
        sys.exit(f'mmsynssl: {message}')

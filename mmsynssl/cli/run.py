"""``mmsynssl run``.

The tools of mmdet, mmseg and mmpretrain import their library and read the
config before ``custom_imports`` could apply the patches in ``compat``.
"""

import argparse
import runpy
import sys
from pathlib import Path

from mmsynssl.compat.configs import get_config_directory
from mmsynssl.utils import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'script',
        metavar='SCRIPT',
        help="a file, or one in a library's tools, such as mmdet::test.py",
    )
    parser.add_argument(
        'arguments',
        nargs=argparse.REMAINDER,
        help="the script's own arguments",
    )


def run(args: argparse.Namespace) -> None:
    package, separator, name = args.script.partition('::')
    script = Path(args.script)
    if separator:
        script = get_config_directory(package).with_name('tools') / name
    if not script.is_file():
        raise UserError(f'There is no script {script}. Check the path.')
    sys.argv = [str(script), *args.arguments]
    sys.path.insert(0, str(script.absolute().parent))
    runpy.run_path(str(script), run_name='__main__')

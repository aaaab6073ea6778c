"""``mmsynssl render``: render furnished rooms, or views of your meshes."""

import argparse
import os

from mmsynssl.cli.options import build_int_pair_parser, parse_image_size
from mmsynssl.synthesis.settings import (
    OBJECT_COLORS,
    QUALITIES,
    ObjectSettings,
    RenderSettings,
    Settings,
    build_settings,
)
from mmsynssl.utils import UserError

_CAMERA_OPTIONS = dict(
    fov='horizontal field of view in degrees (default: 60; 45 to 70 with '
    '--objects)',
    roll='clockwise roll of the camera in degrees (default: 0; -35 to 35 with '
    '--objects)',
    pitch='upward pitch of the camera in degrees (default: about -35 to 8; '
    '-80 to -10 with --objects)',
    camera_height='without --objects, height of the camera in meters '
    '(default: 1 to 1.8)',
    distance='with --objects, distance of the camera in multiples of the '
    "objects' size (default: 3 to 10)",
)
# The options that are settings of the same name.
_SETTING_OPTIONS = (
    *('pairs', 'size', 'seed', 'quality', 'max_yaw', 'max_pitch'),
    *('assets', 'textures', 'layouts', 'objects', 'views', 'colors'),
    *('upright', *_CAMERA_OPTIONS),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of the command to ``parser``."""
    defaults = RenderSettings()
    add = parser.add_argument
    add(
        'out',
        metavar='OUT',
        help='a new directory, or a store to resume or extend',
    )
    add(
        '--scenes',
        type=int,
        required=True,
        metavar='N',
        help='total number of scenes',
    )
    add(
        '--pairs',
        type=int,
        metavar='K',
        help=f'view pairs per scene (default: {defaults.pairs}); with '
        '--objects, 2K separate views',
    )
    add(
        '--objects',
        metavar='DIR',
        help='render labeled views of the meshes in DIR/CLASS/, not of rooms',
    )
    add(
        '--views',
        type=int,
        metavar='K',
        help='with --objects, views per scene (default: '
        f'{ObjectSettings.views})',
    )
    add(
        '--colors',
        choices=OBJECT_COLORS,
        help="with --objects, keep the meshes' colors or randomize them "
        f'(default: {ObjectSettings.colors})',
    )
    add(
        '--upright',
        type=float,
        metavar='P',
        help='with --objects, the probability that an object is set down '
        f'upright and not dropped (default: {ObjectSettings.upright})',
    )
    add(
        '--size',
        type=parse_image_size,
        default='{}x{}'.format(*defaults.size),
        metavar='WxH',
        help='image size in pixels (default: %(default)s)',
    )
    add(
        '--seed',
        type=int,
        default=defaults.seed,
        metavar='S',
        help='random seed of the dataset (default: %(default)s)',
    )
    add(
        '--quality',
        choices=QUALITIES,
        default=defaults.quality,
        help='lighting quality; labels are always exact '
        '(default: %(default)s)',
    )
    add(
        '--assets',
        metavar='DIR',
        help='meshes to place in the rooms, as DIR/CLASS/FILE',
    )
    add(
        '--textures',
        metavar='DIR',
        help='images that replace built-in textures',
    )
    add('--layouts', metavar='DIR', help="room layouts, such as SceneNet's")
    add(
        '--max-yaw',
        type=float,
        metavar='DEGREES',
        help=f'maximum yaw within a pair (default: {defaults.max_yaw})',
    )
    add(
        '--max-pitch',
        type=float,
        metavar='DEGREES',
        help=f'maximum pitch within a pair (default: {defaults.max_pitch})',
    )
    for name, description in _CAMERA_OPTIONS.items():
        add(
            f'--{name.replace("_", "-")}',
            type=float,
            nargs='+',
            metavar=('MIN', 'MAX'),
            help=description,
        )
    add('--no-gloss', action='store_true', help='make all materials diffuse')
    add(
        '--workers',
        type=int,
        metavar='N',
        help='worker processes (default: the number of CPUs of this task)',
    )
    add(
        '--shard',
        type=build_int_pair_parser('/', '0/8'),
        metavar='I/N',
        help='render only the scenes whose index modulo N is I (default: '
        'from the rank of torchrun, srun or a Slurm array)',
    )


def _get_integer_variable(name: str, default: int) -> int:
    """Return an environment variable, or ``default`` if it is unset."""
    try:
        return int(os.environ.get(name) or default)
    except ValueError:
        raise UserError(
            f'The environment variable {name} is {os.environ[name]!r}. Set it '
            'to an integer, or give --shard.'
        ) from None


def get_launcher_shard() -> tuple[int, int]:
    """Read the shard of this task from the environment of its launcher.

    Returns:
        The rank and the world size, over all jobs of a Slurm array.

    Raises:
        UserError: If a variable is invalid, or the array has gaps.
    """
    if 'RANK' in os.environ and 'WORLD_SIZE' in os.environ:
        rank, task_count = (
            _get_integer_variable('RANK', 0),
            _get_integer_variable('WORLD_SIZE', 1),
        )
    elif 'SLURM_STEP_NUM_TASKS' in os.environ:
        # SLURM_NTASKS is also set in a batch script that runs only one task.
        rank = _get_integer_variable('SLURM_PROCID', 0)
        task_count = _get_integer_variable('SLURM_STEP_NUM_TASKS', 1)
    else:
        rank, task_count = 0, 1
    first_id = _get_integer_variable('SLURM_ARRAY_TASK_MIN', 0)
    step = max(_get_integer_variable('SLURM_ARRAY_TASK_STEP', 1), 1)
    job_count = _get_integer_variable('SLURM_ARRAY_TASK_COUNT', 1)
    if (
        _get_integer_variable('SLURM_ARRAY_TASK_MAX', first_id)
        != first_id + (job_count - 1) * step
    ):
        raise UserError(
            'The Slurm array has gaps, so the shard of a task is undefined. '
            'Submit an evenly spaced range, or give each task --shard I/N.'
        )
    job_index = (
        _get_integer_variable('SLURM_ARRAY_TASK_ID', first_id) - first_id
    ) // step
    return job_index * task_count + rank, job_count * task_count


def _build_settings(args: argparse.Namespace) -> Settings:
    fields = {
        name: value
        for name in _SETTING_OPTIONS
        if (value := getattr(args, name)) is not None
    }
    if 'objects' in fields and 'pairs' in fields:
        if 'views' in fields:
            raise UserError('Give either --views or --pairs.')
        fields['views'] = 2 * fields.pop('pairs')
    return build_settings(glossy=not args.no_gloss, **fields)


def run(args: argparse.Namespace) -> None:
    """Render the missing scenes of the shard of this task."""
    from mmsynssl.synthesis.job import render_dataset
    from mmsynssl.utils.resources import get_cpu_count

    settings = _build_settings(args)
    rank, world_size = args.shard or get_launcher_shard()
    workers = args.workers
    if workers is None:
        cpu_count = get_cpu_count()
        cpu_count = min(
            cpu_count, _get_integer_variable('SLURM_CPUS_PER_TASK', cpu_count)
        )
        local_task_count = _get_integer_variable('LOCAL_WORLD_SIZE', 1)
        workers = max(cpu_count // max(local_task_count, 1), 1)
    render_dataset(args.out, args.scenes, settings, workers, rank, world_size)
    prefix = f'Part {rank}/{world_size} of ' if world_size > 1 else ''
    print(f'{prefix}{args.out} is complete.')

"""``mmsynssl benchmark``."""

import argparse

from mmsynssl.cli.options import add_checkpoint, add_launcher, add_overrides


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of this subcommand to ``parser``."""
    add_checkpoint(parser)
    parser.add_argument(
        'suite',
        metavar='SUITE',
        help='mini, paper, table1 to table6, a suite file or one config',
    )
    parser.add_argument(
        '--work-dir',
        help='output directory; default work_dirs/benchmarks/SUITE',
    )
    parser.add_argument(
        '--no-random',
        action='store_true',
        help='do not train from random weights too',
    )
    parser.add_argument(
        '--data-init',
        metavar='DIR',
        help="also train from Krähenbühl's initialization on these images",
    )
    add_overrides(parser)
    add_launcher(parser)


def run(args: argparse.Namespace) -> None:
    """Run the subcommand with the parsed ``args``."""
    from mmengine.dist import is_main_process

    from mmsynssl.workflows.benchmark import run_benchmark
    from mmsynssl.workflows.benchmark_tables import build_benchmark_table

    result = run_benchmark(
        args.checkpoint,
        args.suite,
        args.work_dir,
        args.cfg_options,
        not args.no_random,
        args.data_init,
        args.launcher,
    )
    if is_main_process():
        print(build_benchmark_table(result))
        print(f'Report: {result["report"]}')

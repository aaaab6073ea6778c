"""The entry points of self-training.

They import ``stages`` when called, so that other commands do not wait for
mmsegmentation to load.
"""

from contextlib import AbstractContextManager
from typing import Any

from mmengine import Config, DefaultScope

from mmsynssl.compat.distributed import init_dist
from mmsynssl.engine.distributed import lock_work_dir
from mmsynssl.utils.files import PathLike


def _use_default_scope(config: Config) -> AbstractContextManager:
    scope = config.get('default_scope') or 'mmseg'
    return DefaultScope.overwrite_default_scope(scope)


def _join_process_group(config: Config) -> None:
    launcher = config.get('launcher', 'none')
    init_dist(launcher, **config.get('env_cfg', {}).get('dist_cfg', {}))


def _create_workflow(
    config: Config, memo: dict[str, Any] | None = None
) -> Any:
    from mmsynssl.tasks.selftrain.student_wrapper import is_detector_config
    from mmsynssl.workflows.selftrain import detectors, stages

    if is_detector_config(config.get('model') or {}):
        return detectors.DetectorSelfTrainingWorkflow(config, memo)
    return stages.SelfTrainingWorkflow(config, memo)


def use_data_directory(
    config: Config, directory: PathLike, ignore_value: int | str | None = None
) -> None:
    """Check a directory of segmentation data, and make a config use it.

    Every rank must call this function.

    Args:
        config: A segmentation config. Its datasets, class counts, unlabeled
            images and input aspect ratio are replaced in place.
        directory: It holds ``images/{train,val}``, ``masks/{train,val}``,
            ``photos`` and optionally ``classes.txt``.
        ignore_value: The stored value or ``'#rrggbb'`` of unlabeled pixels.

    Raises:
        UserError: If the data is invalid, or the config is for another task.
    """
    from mmsynssl.workflows.selftrain.data_config import apply_data_directory

    _join_process_group(config)
    apply_data_directory(config, directory, ignore_value)


def compute_selftrain_fingerprint(
    config: Config, memo: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Fingerprint all that determines the scores of ``run_selftrain``.

    Nothing is trained, and nothing is written to the work directory. Every
    rank must call this function.

    Args:
        config: A config with a ``selftrain`` key.
        memo: See ``compute_config_fingerprint``.

    Returns:
        JSON-serializable hashes and settings, to pass to ``run_stage``.
    """
    with _use_default_scope(config):
        return _create_workflow(config, memo).compute_fingerprint()


def run_selftrain(config: Config) -> dict[str, dict[str, Any]]:
    """Run or resume every stage of self-training.

    Every rank must call this function.

    Args:
        config: A config with a ``selftrain`` key. Its ``work_dir`` receives a
            directory for each stage, ``table.json``, ``predictions.png`` and
            ``report.html``.

    Returns:
        The test metrics of each stage, by its name.

    Raises:
        UserError: If the config or data is invalid, a trial step fails, or the
            teacher keeps no label.
    """
    _join_process_group(config)
    with _use_default_scope(config):
        workflow = _create_workflow(config)
        with lock_work_dir(config.work_dir):
            return workflow.run()

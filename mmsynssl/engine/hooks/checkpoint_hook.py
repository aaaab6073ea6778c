"""When checkpoints are written and deleted, and what they may contain."""

import itertools
import os
from collections import Counter, OrderedDict
from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import hooks as mmengine_hooks
from mmengine.dist import is_main_process
from mmengine.runner import Runner

from mmsynssl.compat.checkpoints import (
    CHECKPOINT_VERSION,
    LAST_CHECKPOINT,
    find_latest_checkpoint,
)
from mmsynssl.engine.distributed import run_on_main_process
from mmsynssl.engine.loops import unwrap_model
from mmsynssl.models import MultiTaskSSL
from mmsynssl.models.backbones.transfer import record_architectures
from mmsynssl.models.model_config import (
    VIEW_PREPROCESSOR_KEY,
    describe_view_preprocessor,
)
from mmsynssl.registry import HOOKS
from mmsynssl.utils import UserError, atomic_write, format_suggestion
from mmsynssl.version import __version__

# In a checkpoint directory outside a work directory, names that directory.
_OWNER_FILE = '.work_dir'


def to_serializable(value: Any) -> Any:
    """Convert a nested value to what ``weights_only=True`` can load.

    Args:
        value: Any object.

    Returns:
        CPU tensors and built-in data. Arrays become lists, classes their
        names, and other objects their ``str``.
    """
    if isinstance(value, torch.Tensor):
        return value.cpu()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        cls = Counter if isinstance(value, Counter) else dict
        return cls(
            {to_serializable(k): to_serializable(v) for k, v in value.items()}
        )
    if isinstance(value, tuple):
        return tuple(map(to_serializable, value))
    if isinstance(value, list | range):
        return list(map(to_serializable, value))
    if value is None or type(value) in (bool, int, float, str):
        return value
    return value.__name__ if isinstance(value, type) else str(value)


def is_between_updates(runner: Runner) -> bool:
    """Return whether ``runner`` holds no accumulated gradients.

    Checkpoints do not store gradients, so they are saved only in this state.
    """
    should_update = getattr(runner.optim_wrapper, 'should_update', None)
    return should_update is None or should_update()


def _is_in_directory(path: str | Path | None, directory: str | Path) -> bool:
    return path is not None and (
        Path(path).parent.resolve() == Path(directory).resolve()
    )


def _reserve_directory(preferred: str, work_dir: str) -> str:
    """Return ``preferred`` or ``preferred-N``, whichever no other run uses.

    MMEngine names the subdirectory of ``out_dir`` after the last component of
    ``work_dir``, which different runs, or copies of one, can share.
    """
    latest, owner = find_latest_checkpoint(work_dir), Path(work_dir).resolve()
    alternatives = (f'{preferred}-{index}' for index in itertools.count(2))

    def is_available(directory: str) -> bool:
        marker = Path(directory, _OWNER_FILE)
        if marker.is_file():
            other = Path(os.fsdecode(marker.read_bytes()))
            if other != owner and other.exists():
                return False
        is_empty = not any(Path(directory).glob('*.pth'))
        return is_empty or _is_in_directory(latest, directory)

    candidates = itertools.chain([preferred], alternatives)
    directory = next(filter(is_available, candidates))
    with atomic_write(Path(directory, _OWNER_FILE)) as path:
        path.write_bytes(os.fsencode(owner))
    return directory


class SerializableCheckpointHook(mmengine_hooks.Hook):
    """Reduces a checkpoint to tensors and built-in data, and adds its config.

    The runner always registers this hook, and calls it last.
    """

    priority = 'LOWEST'

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        state_dict: OrderedDict = checkpoint.pop('state_dict')
        for name, tensor in state_dict.items():
            # A finite loss on this rank does not rule this out.
            if tensor.is_floating_point() and not tensor.isfinite().all():
                raise UserError(
                    f'{name} is not finite at step {runner.iter + 1}, so no '
                    'checkpoint is written. Lower the learning rate.'
                )
        hub = checkpoint['message_hub']
        hub['log_scalars'] = {}
        hub['resumed_keys'] = dict.fromkeys(hub['runtime_info'], True)
        config, model = runner.cfg.to_dict(), unwrap_model(runner.model)
        if isinstance(model, MultiTaskSSL) and type(model) is not MultiTaskSSL:
            config[VIEW_PREPROCESSOR_KEY] = describe_view_preprocessor(model)
        if isinstance(config.get('model'), dict):
            record_architectures(config['model'], model)
        checkpoint['meta'].update(
            format_version=CHECKPOINT_VERSION,
            mmsynssl_version=__version__,
            settings=config,
        )
        checkpoint.update(to_serializable(checkpoint), state_dict=state_dict)


@HOOKS.register_module()
class CheckpointHook(mmengine_hooks.CheckpointHook):
    """MMEngine's checkpoint hook, made safe against crashes and other runs.

    An old checkpoint is deleted only after its replacement is completely
    written, and only if it belongs to this run. A save that is due during
    gradient accumulation waits for the optimizer step. With ``out_dir``, the
    checkpoints go to ``<out_dir>/<name of work_dir>``, or to ``<name>-2`` and
    so on if another run uses that directory.

    Args:
        *args: The positional arguments of ``mmengine.hooks.CheckpointHook``.
        **kwargs: Its keyword arguments, such as ``interval``, ``by_epoch``,
            ``max_keep_ckpts``, ``save_best`` and ``out_dir``.

    Raises:
        UserError: If a keyword argument is unknown.
    """

    out_dir: Any
    save_optimizer: bool
    save_param_scheduler: bool
    _is_save_pending = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # MMEngine would fail on unknown arguments only at the first save.
        if self.args:
            key = min(self.args)
            known = signature(mmengine_hooks.CheckpointHook).parameters
            raise UserError(
                f'CheckpointHook has no argument {key!r}.'
                + format_suggestion(key, known)
            )

    def before_train(self, runner: Runner) -> None:
        # MMEngine would delete these without checking whose they are.
        saved_ids = runner.message_hub.pop_info('keep_ckpt_ids', [])
        super().before_train(runner)
        if Path(self.out_dir).resolve() != Path(runner.work_dir).resolve():
            preferred = self.out_dir
            self.out_dir = run_on_main_process(
                _reserve_directory, preferred, runner.work_dir
            )
            if self.out_dir != preferred:
                runner.logger.warning(
                    f'{preferred} belongs to another run, so checkpoints will '
                    f'be saved to {self.out_dir}.'
                )
        latest = find_latest_checkpoint(runner.work_dir)
        if _is_in_directory(latest, self.out_dir):
            self._adopt_checkpoints(runner, saved_ids)
        self._saved_step = runner.iter
        # MMEngine's own runner, as used in a notebook, does not register it.
        if not any(
            isinstance(hook, SerializableCheckpointHook)
            for hook in runner.hooks
        ):
            runner.register_hook(SerializableCheckpointHook())

    def _adopt_checkpoints(self, runner: Runner, saved_ids: list[int]) -> None:
        """Take over the files of a run that continues in its own directory.

        The directory may have been moved or copied since they were written.
        """
        if self.max_keep_ckpts > 0:
            self.keep_ckpt_ids.extend(saved_ids)
            kept_ids = list(self.keep_ckpt_ids)
            runner.message_hub.update_info('keep_ckpt_ids', kept_ids)
            self._delete_checkpoints(set(saved_ids) - set(kept_ids))
        best_paths = self._get_best_paths()
        for key, path in best_paths.items():
            if (
                path
                and (local := Path(self.out_dir, Path(path).name)).exists()
            ):
                best_paths[key] = str(local)
        self._set_best_paths(best_paths)

    def _get_best_paths(self) -> dict[str | None, str | None]:
        """Return the best checkpoints; the key of a single one is ``None``."""
        if hasattr(self, 'best_ckpt_path'):
            return {None: self.best_ckpt_path}
        return dict(getattr(self, 'best_ckpt_path_dict', {}))

    def _set_best_paths(self, paths: dict[str | None, str | None]) -> None:
        if None in paths:
            self.best_ckpt_path = paths[None]
        else:
            self.best_ckpt_path_dict = paths

    def _delete_checkpoints(self, ids: set[int]) -> None:
        for checkpoint_id in ids if is_main_process() else ():
            path = Path(self.out_dir, self.filename_tmpl.format(checkpoint_id))
            path.unlink(missing_ok=True)

    def _save_checkpoint(self, runner: Runner) -> None:
        self._is_save_pending = not (
            self.by_epoch or is_between_updates(runner)
        )
        if not self._is_save_pending:
            super()._save_checkpoint(runner)

    def after_train_iter(
        self, runner: Runner, *args: Any, **kwargs: Any
    ) -> None:
        super().after_train_iter(runner, *args, **kwargs)
        if self._is_save_pending:
            self._save_checkpoint(runner)

    def save_for_resume(self, runner: Runner, step: int) -> None:
        """Save the complete training state, unless ``step`` is already saved.

        Args:
            runner: The runner.
            step: The number of completed iterations.
        """
        if step == self._saved_step:
            return
        meta = dict(epoch=runner.epoch, iter=step)
        configured = self.save_optimizer, self.save_param_scheduler
        self.save_optimizer = self.save_param_scheduler = True
        try:
            if self.by_epoch:
                self._write_checkpoint(runner, f'iter_{step}.pth', meta)
            else:
                self._save_checkpoint_with_step(runner, step, meta)
        finally:
            self.save_optimizer, self.save_param_scheduler = configured

    def _save_best_checkpoint(self, runner: Runner, metrics: Any) -> None:
        # MMEngine deletes the previous best checkpoint, wherever it is, before
        # it writes the new one. So it is not told of the previous one.
        previous = self._get_best_paths()
        self._set_best_paths(dict.fromkeys(previous))
        super()._save_best_checkpoint(runner, metrics)
        current = {
            key: path or previous[key]
            for key, path in self._get_best_paths().items()
        }
        self._set_best_paths(current)
        for path in filter(None, {*previous.values()} - {*current.values()}):
            if is_main_process() and _is_in_directory(path, self.out_dir):
                Path(path).unlink(missing_ok=True)

    def _write_checkpoint(self, runner: Runner, name: str, meta: dict) -> None:
        """Write a checkpoint, then point ``last_checkpoint`` to it."""
        self.last_ckpt = str(Path(self.out_dir, name))
        runner.message_hub.update_info('last_ckpt', self.last_ckpt)
        self._saved_step = meta['iter']
        runner.save_checkpoint(
            self.out_dir,
            name,
            save_optimizer=self.save_optimizer,
            save_param_scheduler=self.save_param_scheduler,
            meta=meta,
            by_epoch=self.by_epoch,
        )
        if is_main_process():
            with atomic_write(Path(runner.work_dir, LAST_CHECKPOINT)) as path:
                path.write_bytes(os.fsencode(self.last_ckpt))

    def _save_checkpoint_with_step(
        self, runner: Runner, step: int, meta: dict
    ) -> None:
        expired_ids = set()
        if self.max_keep_ckpts > 0 and step not in self.keep_ckpt_ids:
            expired_ids = set(self.keep_ckpt_ids)
            self.keep_ckpt_ids.append(step)
            expired_ids -= set(self.keep_ckpt_ids)
            kept_ids = list(self.keep_ckpt_ids)
            runner.message_hub.update_info('keep_ckpt_ids', kept_ids)
        self._write_checkpoint(runner, self.filename_tmpl.format(step), meta)
        self._delete_checkpoints(expired_ids)

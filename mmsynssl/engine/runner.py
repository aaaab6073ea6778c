"""MMEngine's runner, with safe checkpoints and support for CPU ranks."""

import itertools
import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from mmengine import runner as upstream
from mmengine.device import get_device
from mmengine.dist import barrier, is_distributed, master_only
from mmengine.model import (
    MMDistributedDataParallel,
    is_model_wrapper,
    revert_sync_batchnorm,
)
from mmengine.optim import OptimWrapperDict
from mmengine.registry import MODEL_WRAPPERS
from torch import nn

from mmsynssl.compat import install_logging_patches
from mmsynssl.compat.checkpoints import (
    find_checkpoint,
    find_latest_checkpoint,
    read_checkpoint,
)
from mmsynssl.compat.distributed import init_dist
from mmsynssl.compat.weights import LoadRecord, get_state_dict
from mmsynssl.engine.device import check_gpu
from mmsynssl.engine.distributed import lock_work_dir
from mmsynssl.engine.hooks import (
    CheckpointHook,
    ClassCountHook,
    CollapseHook,
    EMATeacherHook,
    FiniteLossHook,
    PreemptionHook,
    SerializableCheckpointHook,
    ViewDatasetHook,
)
from mmsynssl.engine.hooks.finite_loss_hook import RuntimeInfoHook
from mmsynssl.engine.loops import (
    EpochBasedTrainLoop,
    IterBasedTrainLoop,
    ResumableTrainLoop,
    select_targets,
    unwrap_model,
)
from mmsynssl.engine.optimizers import AmpOptimWrapper
from mmsynssl.engine.schedule import get_lr_scale, preserve_schedule
from mmsynssl.models import MultiTaskSSL
from mmsynssl.models.sync_batch_norm import synchronize_batch_norm
from mmsynssl.ops.conv_dispatch import use_fast_convolutions
from mmsynssl.registry import RUNNERS
from mmsynssl.utils import UserError, atomic_write
from mmsynssl.utils.memory import disable_heap_trimming
from mmsynssl.utils.signals import sigterm

_SUBCLASSES = {
    cls.__name__: cls
    for cls in (
        AmpOptimWrapper,
        CheckpointHook,
        EpochBasedTrainLoop,
        IterBasedTrainLoop,
        RuntimeInfoHook,
    )
}
_UPSTREAM_DEFAULT_HOOKS = (
    *('runtime_info', 'timer', 'sampler_seed'),
    *('logger', 'param_scheduler', 'checkpoint'),
)


def substitute_subclass(config: Any) -> Any:
    """Replace the type of an MMEngine class by this package's subclass.

    Args:
        config: The config of a hook, loop or optimizer wrapper, in any scope.

    Returns:
        A copy with the subclass as its type, or ``config`` if there is none.
    """
    if isinstance(config, Mapping) and config.get('type') in _SUBCLASSES:
        return {**config, 'type': _SUBCLASSES[config['type']]}
    return config


def _shut_down_workers(loop: Any) -> None:
    """The garbage collector would wait 5 seconds for each persistent one."""
    if isinstance(loop, upstream.BaseLoop):
        loop.dataloader._iterator = None


@RUNNERS.register_module()
class Runner(upstream.Runner):
    """Runs the configs of this package and of other OpenMMLab libraries.

    It takes the arguments of MMEngine's runner. It also trains on CPU ranks,
    resumes exactly, writes checkpoints atomically, and never overwrites
    another run.
    """

    _train_loop: Any
    _load_from: str | None
    _resume: bool
    _resumed_meta: Mapping[str, Any] = {}

    _instance_counter = itertools.count()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        install_logging_patches()
        # Runners with one name that are built in the same second would share
        # a log file and a message hub.
        if index := next(self._instance_counter):
            name = kwargs.get('experiment_name') or 'run'
            kwargs['experiment_name'] = f'{name}-{index}'
        super().__init__(*args, **kwargs)

    @property
    def iter(self) -> int:
        """The iteration. MMEngine's would build the training dataset."""
        return getattr(self._train_loop, 'iter', 0)

    def setup_env(self, env_cfg: dict) -> None:
        """Join the process group, and check that the GPU works."""
        disable_heap_trimming()
        if self.distributed and not is_distributed():
            torch.multiprocessing.set_start_method(
                env_cfg.get('mp_cfg', {}).get('mp_start_method', 'fork'), True
            )
            init_dist(self.launcher, **env_cfg.get('dist_cfg', {}))
        self._device_name = check_gpu() or get_device()
        super().setup_env(env_cfg)

    def _log_env(self, env_cfg: dict) -> None:
        """Log one line; the config is saved beside the log."""
        self.logger.info(
            f'{self.world_size} rank(s) on {self._device_name}, torch '
            f'{torch.__version__}, seed {self.seed}, in {self.work_dir}'
        )

    def dump_config(self) -> None:
        """Do nothing: ``train`` writes the config once it holds the lock."""

    @master_only
    def _write_config(self) -> None:
        source = self.cfg.filename
        path = Path(self.work_dir, Path(source or 'config.py').name)
        if not (source and path.resolve() == Path(source).resolve()):
            with atomic_write(path) as partial:
                self.cfg.dump(str(partial))

    def build_visualizer(self, visualizer: Any = None) -> Any:
        """Always include ``LocalVisBackend``, whose log reports read."""
        if isinstance(visualizer, Mapping):
            backends = visualizer.get('vis_backends') or []
            if isinstance(backends, Mapping):
                backends = [backends]
            if 'LocalVisBackend' not in str(backends):
                backends = [dict(type='LocalVisBackend'), *backends]
            # A visualizer with a name in use would log to an earlier run.
            name = self.experiment_name
            visualizer = dict(visualizer, name=name, vis_backends=backends)
        return super().build_visualizer(visualizer)

    def register_default_hooks(self, hooks: Any = None) -> None:
        """Let ``None`` remove any named hook, and not only MMEngine's."""
        super().register_default_hooks(
            {
                name: hook
                for name, hook in (hooks or {}).items()
                if hook is not None or name in _UPSTREAM_DEFAULT_HOOKS
            }
        )

    def register_hooks(self, *args: Any, **kwargs: Any) -> None:
        """Add the hooks that every run has."""
        super().register_hooks(*args, **kwargs)
        self.register_hook(ViewDatasetHook())
        self.register_hook(ClassCountHook())
        self.register_hook(EMATeacherHook())
        self.register_hook(FiniteLossHook())
        self.register_hook(SerializableCheckpointHook())
        self.register_hook(PreemptionHook())
        if not any(isinstance(hook, CollapseHook) for hook in self.hooks):
            self.register_hook(CollapseHook())

    def register_hook(self, hook: Any, priority: Any = None) -> None:
        super().register_hook(substitute_subclass(hook), priority)

    def wrap_model(self, model_wrapper_cfg: Any, model: nn.Module) -> Any:
        """Synchronize BatchNorm and wrap the model, on GPU or CPU ranks."""
        if is_model_wrapper(model):
            return super().wrap_model(model_wrapper_cfg, model)
        model = model.to(get_device())
        if self.cfg.get('env_cfg', {}).get('channels_last'):
            model = model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self.world_size == 1:
            model = revert_sync_batchnorm(model)
        else:
            # Local statistics would tell a contrastive loss a sample's rank.
            sync_bn = self.cfg.get('sync_bn', isinstance(model, MultiTaskSSL))
            model = synchronize_batch_norm(model, all_layers=bool(sync_bn))
        if not self.distributed:
            return model
        # Its successor does not exist in the oldest supported torch.
        warnings.filterwarnings('ignore', '`broadcast_buffers` is deprecated')
        config = model_wrapper_cfg or dict(
            broadcast_buffers=False,
            gradient_as_bucket_view=True,
            find_unused_parameters=self.cfg.get(
                'find_unused_parameters', False
            ),
        )
        return MODEL_WRAPPERS.build(
            config,
            default_args=dict(type=MMDistributedDataParallel, module=model),
        )

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        return super().build_optim_wrapper(substitute_subclass(optim_wrapper))

    def build_evaluator(self, evaluator: Any) -> Any:
        """Gather results through the process group, not through files."""
        evaluator = super().build_evaluator(evaluator)
        for metric in evaluator.metrics:
            if getattr(metric, 'collect_dir', None) is None:
                # MMEngine's name for all_gather_object, also on CPU ranks.
                metric.collect_device = 'gpu'
        return evaluator

    def build_train_loop(self, loop: Any) -> Any:
        if isinstance(loop, Mapping) and 'type' not in loop:
            loop = dict(loop)
            unit = 'Epoch' if loop.pop('by_epoch') else 'Iter'
            loop['type'] = f'{unit}BasedTrainLoop'
        return super().build_train_loop(substitute_subclass(loop))

    def build_val_loop(self, loop: Any) -> Any:
        loop = super().build_val_loop(loop)
        select_targets(self, loop.dataloader.dataset)
        return loop

    def build_test_loop(self, loop: Any) -> Any:
        loop = super().build_test_loop(loop)
        select_targets(self, loop.dataloader.dataset)
        return loop

    def train(self) -> nn.Module:
        """Train. A finished, stopped or running job is never overwritten."""
        with (
            sigterm.watch(),
            lock_work_dir(self.work_dir),
            self._use_fast_convolutions(),
        ):
            self._select_checkpoint()
            self._write_config()
            model = super().train()
            _shut_down_workers(self._val_loop)
            barrier()  # no rank returns before the last checkpoint is written
        return model

    def _select_checkpoint(self) -> None:
        """Decide whether to resume, and from which file."""
        latest = find_latest_checkpoint(self.work_dir)
        source = (self._load_from or latest) if self._resume else None
        if latest is not None and (
            source is None
            or find_checkpoint(source).parent.resolve()
            != latest.parent.resolve()
        ):
            raise UserError(
                f'{self.work_dir} already holds a run ({latest.name}). Pass a '
                'bare --resume to continue it, or another --work-dir.'
            )
        if source is None:
            if self._resume:
                self.logger.warning('Nothing to resume: starting from step 0.')
            self._resume = False
            return
        self._load_from = str(source)
        meta = read_checkpoint(source, 'meta').get('meta', {})
        if 'iter' not in meta:
            raise UserError(
                f'{source} holds weights but no run to resume. To start from '
                f'them, use --cfg-options load_from={source}.'
            )
        self._resumed_meta = meta
        # The dataloaders are built from the seed, before the resume itself.
        self._randomness_cfg.update(seed=meta.get('seed', self.seed))
        self.set_randomness(**self._randomness_cfg)

    def load_or_resume(self) -> None:
        super().load_or_resume()
        if isinstance(loop := self._train_loop, upstream.BaseLoop):
            trained = (p for p in self.model.parameters() if p.requires_grad)
            self.logger.info(
                f'{self.model_name} with {sum(p.numel() for p in trained):,} '
                f'trainable parameters on {len(loop.dataloader.dataset):,} '
                f'samples, at step {self.iter:,} of {self.max_iters:,}'
            )

    def test(self) -> dict:
        """Run the test loop, and return its metrics."""
        with self._use_fast_convolutions():
            metrics = super().test()
        _shut_down_workers(self._test_loop)
        return metrics

    def _use_fast_convolutions(self) -> AbstractContextManager:
        enabled = self.cfg.get('env_cfg', {}).get('fast_convolutions', True)
        return use_fast_convolutions(enabled and not self.cfg.get('compile'))

    def _maybe_compile(self, target: str) -> None:
        # Tracing train_step recompiles the optimizer whenever lr changes.
        super()._maybe_compile('forward')

    def scale_lr(self, optim_wrapper: Any, auto_scale_lr: Any = None) -> None:
        """Scale the learning rate with the global batch size of an update."""
        if not isinstance(loop := self.train_loop, ResumableTrainLoop):
            return super().scale_lr(optim_wrapper, auto_scale_lr)
        plan = loop.resumable_loader.plan
        scale = get_lr_scale(self, plan, auto_scale_lr or {})
        is_dict = isinstance(optim_wrapper, OptimWrapperDict)
        for wrapper in optim_wrapper.values() if is_dict else [optim_wrapper]:
            for group in wrapper.param_groups:
                group['lr'] *= scale

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> Any:
        """Load weights. Only a new training run may lack those of heads."""
        record, model = LoadRecord(), unwrap_model(self.model)
        with record.watch(model):
            checkpoint = super().load_checkpoint(filename, *args, **kwargs)
        is_new_run = not self._resume and isinstance(
            self._train_loop, upstream.BaseLoop
        )
        optional = [r'(?!backbone\.)'] if is_new_run else []
        names = get_state_dict(checkpoint)
        record.require_complete(model, filename, optional, names)
        return checkpoint

    def resume(self, *args: Any, **kwargs: Any) -> None:
        """Resume, following the config's learning rates and schedule."""
        with preserve_schedule(self, self._resumed_meta.get('settings', {})):
            super().resume(*args, **kwargs)
            if isinstance(self.train_loop, EpochBasedTrainLoop):
                self._convert_iteration()

    def _convert_iteration(self) -> None:
        """Keep the fraction of epochs done if an epoch's length changed."""
        info = self.message_hub.runtime_info
        if info.get('max_epochs') and info.get('max_iters'):
            stored_length = info['max_iters'] // info['max_epochs']
            length = len(self.train_dataloader)
            self.train_loop._iter = self.iter * length // stored_length

    @master_only
    def save_checkpoint(
        self, out_dir: str, filename: str, *args: Any, **kwargs: Any
    ) -> None:
        """Write a checkpoint atomically."""
        with atomic_write(Path(out_dir, filename)) as partial:
            super().save_checkpoint(out_dir, partial.name, *args, **kwargs)

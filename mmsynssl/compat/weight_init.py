"""The guarantee that ``init_weights`` loads pretrained weights completely.

Many backbones (Swin, ViT, BEiT, PVT) bypass MMEngine's initializer and load
their checkpoint with ``strict=False``. Some ignore ``prefix`` or
``pretrained``, and some reinitialize tensors after loading them. The check
therefore surrounds the ``init_weights`` of every ``BaseModule``.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mmsynssl.utils import UserError

# A module sets this attribute to True if it checks its own checkpoint.
_CHECKED_FLAG = 'is_checkpoint_checked'
_UPSTREAM_PACKAGES = 'mmdet.', 'mmpretrain.', 'mmseg.'
# SAN's backbones use this type to load their subset of one CLIP checkpoint.
_PARTIAL_TYPE = 'Pretrained_Part'
# What upstream's key conversion raises for a checkpoint of another layout.
_CONVERSION_ERRORS = AttributeError, LookupError, RuntimeError, ValueError


def _find_pretrained_config(init_cfg: Any) -> Mapping[str, Any] | None:
    """Return the last entry of ``init_cfg`` that loads a checkpoint."""
    entries = init_cfg if isinstance(init_cfg, list) else [init_cfg]
    for entry in reversed(entries):
        if (
            isinstance(entry, Mapping)
            and entry.get('checkpoint')
            # Some backbones accept a checkpoint without a type.
            and entry.get('type') in (None, 'Pretrained', _PARTIAL_TYPE)
        ):
            return entry
    return None


def _find_pretrained_modules(root: Any) -> dict[Any, Mapping[str, Any]]:
    """Map each module below ``root`` that has a checkpoint to its config."""
    return {
        module: config
        for module in root.modules()
        if (config := _find_pretrained_config(vars(module).get('init_cfg')))
    }


def _complete_loading(
    module: Any, config: Mapping[str, Any], record: Any
) -> None:
    """Give ``module`` the weights that ``config`` names, or raise."""
    from mmsynssl.compat.weights import load_pretrained

    checkpoint = str(config['checkpoint'])
    allow_missing = config.get('allow_missing', ())
    if config.get('type') == _PARTIAL_TYPE:
        record.require_complete(module, checkpoint, [''])
    elif record.get_loaded_tensors(module):
        record.require_complete(module, checkpoint, allow_missing)
    elif record.find_missing_names(module, allow_missing):
        # The class has ignored the prefix, or the entire init_cfg.
        load_pretrained(
            module, checkpoint, config.get('prefix'), allow_missing
        )
    record.restore_overwritten(module, allow_missing)


def _call_init_weights(
    init_weights: Callable, root: Any, *args: Any, **kwargs: Any
) -> Any:
    """Call ``init_weights``, naming the checkpoint if it cannot be read."""
    try:
        return init_weights(root, *args, **kwargs)
    except _CONVERSION_ERRORS as error:
        config = _find_pretrained_config(vars(root).get('init_cfg'))
        if config is None or getattr(type(root), _CHECKED_FLAG, False):
            raise
        raise UserError(
            f'{type(root).__name__} cannot load {config["checkpoint"]}: '
            f'{error!r}. Check that the checkpoint belongs to this model, and '
            'that its names are converted to those of this library.'
        ) from error


def _wrap_init_weights(cls: Any) -> None:
    """Add the check to the ``init_weights`` that ``cls`` itself defines."""
    upstream_init_weights = vars(cls).get('init_weights')
    if not hasattr(upstream_init_weights, '__code__'):
        return

    @functools.wraps(upstream_init_weights)
    def init_weights(root: Any, *args: Any, **kwargs: Any) -> Any:
        from mmsynssl.compat.weights import LoadRecord

        initialize = functools.partial(
            _call_init_weights, upstream_init_weights, root, *args, **kwargs
        )
        # The outermost call checks all modules, after their parents have run.
        unchecked = {
            module: config
            for module, config in _find_pretrained_modules(root).items()
            if not getattr(module, _CHECKED_FLAG, False)
        }
        if not unchecked:
            return initialize()
        for module in unchecked:
            setattr(module, _CHECKED_FLAG, True)
        record = LoadRecord()
        try:
            with record.watch(root):
                result = initialize()
                for module, config in reversed(unchecked.items()):
                    _complete_loading(module, config, record)
        except BaseException:
            for module in unchecked:
                delattr(module, _CHECKED_FLAG)
            raise
        return result

    cls.init_weights = init_weights


def patch_init_weights(module: Any) -> None:
    """Check ``BaseModule`` and its existing and future subclasses."""
    classes, pending = set(), [module.BaseModule]
    while pending:
        classes.add(cls := pending.pop())
        pending += cls.__subclasses__()
    for cls in classes:
        _wrap_init_weights(cls)

    def init_subclass(cls: Any, **kwargs: Any) -> None:
        super(module.BaseModule, cls).__init_subclass__(**kwargs)
        _wrap_init_weights(cls)

    module.BaseModule.__init_subclass__ = classmethod(init_subclass)


def patch_model_builder(module: Any) -> None:
    """Keep a checkpoint that an upstream constructor discards.

    mmdet's Swin and mmseg's STDCNet accept ``pretrained`` and then drop it.
    """
    upstream_build = module.build_from_cfg

    def build_model(cfg: Any, *args: Any, **kwargs: Any) -> Any:
        from mmengine import ConfigDict

        model = upstream_build(cfg, *args, **kwargs)
        if not (
            type(model).__module__.startswith(_UPSTREAM_PACKAGES)
            and hasattr(model, 'init_cfg')
        ):
            return model
        requested = _find_pretrained_config(cfg.get('init_cfg'))
        if cfg.get('pretrained') and isinstance(cfg['pretrained'], str):
            requested = dict(type='Pretrained', checkpoint=cfg['pretrained'])
        if requested and not any(
            config['checkpoint'] == requested['checkpoint']
            for config in _find_pretrained_modules(model).values()
        ):
            model.init_cfg = ConfigDict(requested)
        return model

    module.build_from_cfg = build_model


def patch_teacher_load(module: Any) -> None:
    """Make mmdet's distillation detectors load ``teacher_ckpt`` strictly."""

    def load_checkpoint(model: Any, filename: str, map_location: Any) -> None:
        from mmsynssl.compat.weights import load_pretrained

        load_pretrained(model, filename)

    module.load_checkpoint = load_checkpoint


def patch_pretrained_init(module: Any) -> None:
    """Make ``init_cfg=dict(type='Pretrained')`` use ``load_pretrained``."""

    @module.WEIGHT_INITIALIZERS.register_module('Pretrained', force=True)
    class StrictPretrainedInit(module.PretrainedInit):
        def __init__(
            self, *args: Any, allow_missing: Sequence[str] = (), **kwargs: Any
        ) -> None:
            super().__init__(*args, **kwargs)
            self.allow_missing = allow_missing

        def __call__(self, target: Any) -> None:
            from mmsynssl.compat.weights import load_pretrained

            load_pretrained(
                target, str(self.checkpoint), self.prefix, self.allow_missing
            )
            if hasattr(target, '_params_init_info'):
                module.update_init_info(target, self._get_init_info())

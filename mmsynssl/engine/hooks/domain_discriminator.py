"""Adversarial adaptation to real images: She & Xu, sections 3.3 and 3.4."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.optim import OptimWrapper, build_optim_wrapper
from mmengine.runner import Runner
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.parallel import DistributedDataParallel

from mmsynssl.datasets.batch import ViewBatch
from mmsynssl.engine.dataloader import ResumableDataLoader, derive_seed
from mmsynssl.engine.hooks.domain_masks import build_domain_mask, select_logits
from mmsynssl.engine.loops import ResumableTrainLoop, unwrap_model
from mmsynssl.engine.optimizers import AmpOptimWrapper
from mmsynssl.engine.train_step import TrainStepHook
from mmsynssl.models.data_preprocessors import ViewPreprocessor
from mmsynssl.models.layers import eval_mode, freeze_batch_norm_statistics
from mmsynssl.registry import HOOKS, MODELS
from mmsynssl.utils import UserError

# With fewer, the discriminator memorizes the images instead of their domain.
_MIN_RECOMMENDED_IMAGES = 1000


class _StopForward(Exception):
    """Ends a forward pass at the layer that the discriminator reads."""


@HOOKS.register_module()
class DomainDiscriminator(TrainStepHook):
    """Trains a discriminator on one layer, and the encoder against it.

    In each step, ``loss_adversarial`` is added to the model's losses and the
    encoder is updated. The discriminator is then updated on the features of
    both domains from before that update. Real images pass the encoder as a
    separate batch, without gradients and without updating the running
    statistics of BatchNorm.

    The model is a ``MultiTaskSSL``, or an mmdet or mmseg model with a
    ``backbone``. For the latter, the losses omit the padding that the data
    preprocessor adds, and training samples that ``is_pseudo_labeled``.

    Args:
        dataloader: Config of the dataloader of real images. Its dataset is a
            ``PhotoDataset`` for ``MultiTaskSSL``, and otherwise an
            ``UnlabeledImageDataset``. Without a ``batch_size`` or a
            ``global_batch_size``, it loads one image for each synthetic
            sample. The default ``sampler`` is ``WholeBatchSampler``.
        optimizer: Config of the discriminator's optimizer. Precision and
            gradient accumulation follow the model's ``optim_wrapper``.
        network: Config of the discriminator, without ``in_channels``. The
            default is ``PatchDiscriminator``.
        layer: Name of the backbone's submodule whose output is discriminated,
            or an index into the features that the backbone returns. A ViT
            needs an index, as its submodules return sequences of tokens. The
            default is ``'conv5'`` if the backbone has it, and otherwise -1.
        loss_weight: Weight of the adversarial loss. At 0 the hook is disabled.
        loss: Config of the loss, which is called as ``loss(synthetic_logits)``
            for the encoder and ``loss(synthetic_logits, real_logits)`` for
            the discriminator. The default is ``DomainAdversarialLoss``.
    """

    def __init__(
        self,
        dataloader: Mapping[str, Any],
        optimizer: Mapping[str, Any],
        network: Mapping[str, Any] | None = None,
        layer: str | int | None = None,
        loss_weight: float = 0.05,
        loss: Mapping[str, Any] | None = None,
    ) -> None:
        self.dataloader_cfg = dataloader
        self.optimizer_cfg = optimizer
        self.network_cfg = network or dict(type='mmsynssl.PatchDiscriminator')
        self.layer = layer
        self.loss_weight = loss_weight
        self.loss_module = MODELS.build(
            loss or dict(type='mmsynssl.DomainAdversarialLoss')
        )
        self.is_enabled = loss_weight != 0
        self.features: dict[str, Tensor] = {}
        self._synthetic_mask: Tensor | None = None
        self._loaded_state: dict[str, Any] | None = None
        self._domain: str | None = None

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self._loaded_state = checkpoint.get('domain_discriminator')

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if self.is_enabled:
            checkpoint['domain_discriminator'] = dict(
                state_dict=self.network.state_dict(),
                optimizer=self.optim_wrapper.state_dict(),
            )

    def before_train(self, runner: Runner) -> None:
        if not self.is_enabled:
            return
        self.model = unwrap_model(runner.model)
        if not hasattr(self.model, 'backbone'):
            raise UserError(
                'DomainDiscriminator adapts `model.backbone`, which '
                f'{type(self.model).__name__} does not have. Remove the hook.'
            )
        self._uses_views = isinstance(
            self.model.data_preprocessor, ViewPreprocessor
        )
        self._build_dataloader(runner)
        layer = self._find_layer()
        if not any(p.requires_grad for p in self.model.backbone.parameters()):
            runner.logger.warning(
                'The backbone is frozen, so DomainDiscriminator cannot adapt '
                'it. Give it adapters, or set loss_weight=0 to save the time.'
            )
        self._handles = [
            layer.register_forward_hook(self._record_features),
            self.model.register_forward_hook(
                self._add_adversarial_loss, with_kwargs=True
            ),
        ]
        self._build_network(runner)
        self._build_optim_wrapper(runner)
        self._restore_state(runner)

    def _is_in_upstream_loop(self, runner: Runner) -> bool:
        """Return whether the loop leaves ``wrap_train_step`` to this hook."""
        return self.is_enabled and not isinstance(
            runner.train_loop, ResumableTrainLoop
        )

    def before_train_iter(self, runner: Runner, *_: Any, **__: Any) -> None:
        if self._is_in_upstream_loop(runner):
            self._step_outputs: dict[str, Tensor] = {}
            self._step_context = ExitStack()
            self._step_context.enter_context(
                self.wrap_train_step(self.load_inputs(), self._step_outputs)
            )

    def after_train_iter(self, runner: Runner, *_: Any, **__: Any) -> None:
        if self._is_in_upstream_loop(runner):
            self._step_context.close()
            for name, value in self._step_outputs.items():
                runner.message_hub.update_scalar(f'train/{name}', value)

    def after_train(self, runner: Runner) -> None:
        if self.is_enabled:
            self.real_batches.close()
            for handle in self._handles:
                handle.remove()

    def _find_layer(self) -> nn.Module:
        """Return the module whose output contains the features."""
        backbone = self.model.backbone
        if self.layer is None:
            self.layer = 'conv5' if hasattr(backbone, 'conv5') else -1
        if isinstance(self.layer, int):
            return backbone
        try:
            return backbone.get_submodule(self.layer)
        except AttributeError as error:
            names = [name for name, _ in backbone.named_children()]
            raise UserError(
                f'The backbone has no layer {self.layer!r}. Set the `layer` '
                "of DomainDiscriminator to -1 for the backbone's last "
                f'output, or to one of {names}.'
            ) from error

    def _select_features(self, output: Any) -> Tensor:
        """Return the N x C x h x w features in the output of the layer."""
        if isinstance(self.layer, int):
            outputs = [output] if isinstance(output, Tensor) else output
            is_valid = -len(outputs) <= self.layer < len(outputs)
            output = outputs[self.layer] if is_valid else None
            if isinstance(output, list | tuple):  # features and a class token
                output = output[0]
        elif isinstance(output, Tensor) and not self._uses_views:
            output = output.clone()  # the next layer may work in place
        if not isinstance(output, Tensor) or output.dim() != 4:
            raise UserError(
                f'The `layer` of DomainDiscriminator is {self.layer!r}, which '
                'gives no N x C x H x W features. Set it to the index of one '
                "of the backbone's outputs, such as -1 for the last."
            )
        return output

    def _build_dataloader(self, runner: Runner) -> None:
        sampler = dict(type='mmsynssl.WholeBatchSampler')
        config: dict[str, Any] = {'sampler': sampler, **self.dataloader_cfg}
        if not (config.get('batch_size') or config.get('global_batch_size')):
            loop = runner.train_loop
            config['batch_size'] = (
                loop.dataloader.batch_sampler.batch_size
                if self._is_in_upstream_loop(runner)
                else loop.resumable_loader.plan.batch_size
            )
        loader = ResumableDataLoader(config, derive_seed(runner.seed))
        self._real_loader = loader.loader
        self.real_batches: Any = loader.iterate_batches(
            runner.iter, runner.max_iters
        )
        if (count := len(loader.loader.dataset)) < _MIN_RECOMMENDED_IMAGES:
            note = (
                f'With only {count} real images, adaptation is only a '
                'demonstration. Give it a directory of thousands.'
            )
            runner.logger.warning(note)
            runner.message_hub.update_info('adaptation_note', note)

    def _create_sample_input(self) -> Tensor:
        """Return one normalized image of a size that the backbone accepts."""
        if self._uses_views:
            size = self.model.data_preprocessor.input_size
            return torch.zeros(1, 3, size, size).to(get_device())
        loader = self._real_loader
        batch = loader.collate_fn([loader.dataset[0]])
        if isinstance(batch, ViewBatch) or 'inputs' not in batch:
            raise UserError(
                f'{type(self.model).__name__} cannot read the real images of '
                "DomainDiscriminator. Set the hook's dataloader to dict("
                "dataset=dict(type='mmsynssl.UnlabeledImageDataset', "
                'data_root=DIRECTORY, pipeline=train_pipeline)).'
            )
        return self.model.data_preprocessor(batch, True)['inputs']

    def _build_network(self, runner: Runner) -> None:
        with eval_mode(self.model.backbone):
            self._encode_real(self._create_sample_input())
        in_channels = self.features.pop('real').shape[1]
        torch.manual_seed(runner.seed)
        network = MODELS.build(
            self.network_cfg, default_args=dict(in_channels=in_channels)
        )
        network.to(get_device(), memory_format=torch.channels_last)
        self.network = self._wrapped_network = network
        if runner.distributed:
            self._wrapped_network = DistributedDataParallel(network)

    def _build_optim_wrapper(self, runner: Runner) -> None:
        model_wrapper = runner.optim_wrapper
        config: dict[str, Any] = dict(
            type=OptimWrapper,
            optimizer=self.optimizer_cfg,
            accumulative_counts=model_wrapper._accumulative_counts,
        )
        self._autocast: Any = nullcontext
        if isinstance(model_wrapper, AmpOptimWrapper):
            config.update(type=AmpOptimWrapper, dtype=model_wrapper.cast_dtype)
            self._autocast = model_wrapper.autocast
        self.optim_wrapper = build_optim_wrapper(self.network, config)
        if self._is_in_upstream_loop(runner):
            self.optim_wrapper.initialize_count_status(
                self.network, runner.iter, runner.max_iters
            )
        else:
            runner.train_loop.align_optim_wrapper(self.optim_wrapper)

    def _restore_state(self, runner: Runner) -> None:
        state, self._loaded_state = self._loaded_state, None
        if runner.iter and state:
            self.network.load_state_dict(state['state_dict'])
            # The config's options apply, in case lr has been changed.
            groups = self.optim_wrapper.state_dict()['param_groups']
            self.optim_wrapper.load_state_dict(
                {**state['optimizer'], 'param_groups': groups}
            )
        elif runner.iter:
            runner.logger.warning(
                'The checkpoint has no discriminator: starting a new one.'
            )

    def _record_features(self, _: nn.Module, __: Any, output: Any) -> None:
        if self._domain is not None:
            self.features[self._domain] = self._select_features(output)
        if self._domain == 'real':
            raise _StopForward

    def _encode_real(self, inputs: Tensor) -> None:
        self._domain = 'real'
        backbone = self.model.backbone
        with (
            torch.no_grad(),
            freeze_batch_norm_statistics(backbone),
            suppress(_StopForward),
        ):
            backbone(inputs)
        self._domain = None

    def _compute_loss(self, synthetic: Tensor, *real: Tensor) -> Tensor:
        if not len(synthetic):  # every rank needs a gradient to reduce
            return 0 * torch.cat([synthetic, *real]).float().sum()
        return self.loss_module(synthetic, *real)

    def _add_adversarial_loss(
        self, model: nn.Module, args: Any, kwargs: Any, losses: Any
    ) -> None:
        if self._domain != 'synthetic':
            return
        self._domain = None
        if not self._uses_views:
            data = dict(zip(('inputs', 'data_samples'), args), **kwargs)
            self._synthetic_mask = build_domain_mask(
                data['inputs'], data['data_samples']
            )
        frozen = {k: v.detach() for k, v in self.network.named_parameters()}
        logits = functional_call(
            self.network, frozen, self.features['synthetic']
        )
        loss = self._compute_loss(select_logits(logits, self._synthetic_mask))
        losses['loss_adversarial'] = self.loss_weight * loss

    def load_inputs(self) -> Tensor:
        """Return the next N x C x H x W real images, normalized.

        For an mmdet or mmseg model, their mask is one more channel, so that
        it is divided between micro-batches with them.
        """
        data = self.model.data_preprocessor(next(self.real_batches), True)
        if self._uses_views:
            return data['inputs']
        mask = build_domain_mask(data['inputs'], data['data_samples'])
        return torch.cat([data['inputs'], mask], 1)

    def _compute_logits(self, features: list[Tensor]) -> Sequence[Tensor]:
        if not self._uses_views:  # the domains may differ in size
            return list(map(self._wrapped_network, features))
        logits = self._wrapped_network(torch.cat(features))
        return logits.split([len(x) for x in features])

    @contextmanager
    def wrap_train_step(
        self, inputs: Tensor, outputs: dict[str, Tensor]
    ) -> Iterator[None]:
        """Encode real images before the step, and discriminate after it."""
        real_mask = None
        if not self._uses_views:
            inputs, real_mask = inputs[:, :-1], inputs[:, -1:]
        with self._autocast():
            self._encode_real(inputs)
        self._domain = 'synthetic'
        yield
        features = [
            self.features.pop(domain).detach()
            for domain in ('synthetic', 'real')
        ]
        with self.optim_wrapper.optim_context(self._wrapped_network):
            synthetic, real = self._compute_logits(features)
        synthetic = select_logits(synthetic, self._synthetic_mask)
        real = select_logits(real, real_mask)
        loss = self._compute_loss(synthetic, real)
        self.optim_wrapper.update_params(loss)
        correct = (synthetic > 0).float().mean() + (real <= 0).float().mean()
        outputs.update(
            discriminator_loss=loss,
            # Without synthetic samples, the accuracy is that of chance.
            discriminator_accuracy=50 * correct.nan_to_num(1),
        )

"""A pre-trained network as the backbone of any library's model."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import torch
from mmengine.logging import print_log
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmsynssl.compat.checkpoints import format_path_with_hash
from mmsynssl.compat.timm_hub import read_timm_config
from mmsynssl.models.backbones.adapters import add_adapters
from mmsynssl.models.backbones.alexnet import AlexNet
from mmsynssl.models.backbones.calibration import (
    fold_batch_norm,
    initialize_from_data,
    load_calibration_images,
    rescale_layers,
)
from mmsynssl.models.backbones.checkpoint_formats import (
    Preprocessing,
    read_backbone_checkpoint,
)
from mmsynssl.models.backbones.timm_network import get_network_config
from mmsynssl.models.backbones.weight_loading import (
    check_input_scale,
    initialize_randomly,
    load_backbone_weights,
)
from mmsynssl.models.data_preprocessors import equalize_contrast
from mmsynssl.models.encoder import enable_all_stages, get_stage_name
from mmsynssl.models.layers import eval_mode, extract_features
from mmsynssl.registry import MODELS
from mmsynssl.utils import UserError

Config = Mapping[str, Any]

_DUMMY_INPUT_SIZE = 64


@MODELS.register_module()
class TransferBackbone(BaseModule):
    """A network with the preprocessing that its weights were trained with.

    It takes N x 3 x H x W RGB floats in [0, 1], and returns a tuple with the
    N x C x h x w features of each selected stage. The grayscale conversion and
    normalization are read from the checkpoint and stored as buffers, so a
    model trained on this backbone can be tested without that checkpoint.

    Args:
        network: The config of the architecture. Every stage of AlexNet and of
            OpenMMLab's ResNets is available; other networks offer the stages
            that they return. ``None`` selects the architecture of the timm
            model that ``init_cfg`` names.
        out_indices: The stages to return; ``None`` for all.
        fold_bn: Whether to merge AlexNet's BatchNorm into its convolutions.
        rescale: Whether to equalize the change rates of AlexNet's layers
            (Krähenbühl et al. 2016). A dict enables it and selects the
            calibration images, with the keys ``folder``, ``count``, ``size``.
        data_init: Whether to use their data-dependent initialization instead
            of a checkpoint. A dict has the same meaning as for ``rescale``.
        frozen_stages: The number of leading stages whose weights and BatchNorm
            statistics are fixed, or ``'all'``.
        norm_eval: Whether every BatchNorm keeps its running statistics fixed.
        preprocess: ``grey``, ``mean``, ``std``, ``bgr`` and ``local_contrast``
            for a checkpoint that records no preprocessing. The default is the
            ImageNet mean and std, or without a checkpoint the grayscale
            preprocessing of pre-training.
        init_cfg: ``dict(type='Pretrained', checkpoint=...)`` with an optional
            ``prefix``, or ``None`` for random weights. The checkpoint may be
            from mmsynssl, OpenMMLab, torchvision or timm, also as
            ``timm/NAME``.
        adapter_rank: If not 0, the network is frozen, and low-rank adapters
            of this rank are trained in its place.
        adapter_layers: A regular expression that is searched in the names of
            the linear and convolutional layers, to select those that get an
            adapter. By default all do.
        return_input: Whether the first output is the normalized image, for a
            head that restores detail from it.

    Attributes:
        out_channels: The number of channels of each returned stage.
        out_names: The name of each returned stage.
        stage_count: The number of stages that the network has.
    """

    # init_weights verifies the checkpoint, so compat.weight_init does not.
    is_checkpoint_checked = True

    grey: Tensor
    local_contrast: Tensor
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        network: Config | None = None,
        out_indices: Sequence[int] | None = (-1,),
        fold_bn: bool = False,
        rescale: bool | Config = False,
        data_init: bool | Config = False,
        frozen_stages: int | Literal['all'] = 0,
        norm_eval: bool = False,
        preprocess: Config | None = None,
        init_cfg: Config | None = None,
        adapter_rank: int = 0,
        adapter_layers: str = '',
        return_input: bool = False,
    ) -> None:
        super().__init__(init_cfg)
        self.architecture = network or _infer_network(self.checkpoint)
        self.preprocess, self.return_input = preprocess, return_input
        self.adapter_rank, self.adapter_layers = adapter_rank, adapter_layers
        self.fold_bn, self.norm_eval = fold_bn, norm_eval
        self.rescale, self.data_init = rescale, data_init
        self.register_buffer('grey', torch.tensor(False))
        self.register_buffer('local_contrast', torch.tensor(False))
        self.register_buffer('mean', torch.zeros(3, 1, 1))
        self.register_buffer('std', torch.ones(3, 1, 1))
        self._set_preprocessing(
            self._get_configured_preprocessing()
            or self._get_default_preprocessing()
        )
        self._is_input_checked = False

        self.network = self._build_network()
        self._check_options()
        if fold_bn:
            fold_batch_norm(self.network)
        if adapter_rank:
            add_adapters(self.network, adapter_rank, adapter_layers)
        with eval_mode(self.network), torch.enable_grad():
            features = self._extract_dummy_features()
            self.stage_count = len(features)
            self.out_indices = _resolve_stage_indices(
                out_indices, len(features)
            )
            frozen_count = (
                None if frozen_stages == 'all' else max(frozen_stages, 0)
            )
            # Unused trainable parameters would stall distributed runs.
            trainable = self._find_used_parameters(
                [features[i] for i in self.out_indices]
            )
            trainable -= self._find_used_parameters(features[:frozen_count])
        for parameter in self.network.parameters():
            parameter.requires_grad_(parameter in trainable)
        self.out_names = [
            get_stage_name(self.network, i) for i in self.out_indices
        ]
        self.out_channels = [features[i].shape[1] for i in self.out_indices]
        if return_input:
            self.out_names.insert(0, 'input')
            self.out_channels.insert(0, 3)
        if isinstance(self.network, AlexNet):  # later layers are not run
            self.network.out_indices = tuple(range(max(self.out_indices) + 1))
        self.train()

    @property
    def checkpoint(self) -> str | None:
        """The source of the weights; ``None`` without a checkpoint."""
        checkpoint = (self.init_cfg or {}).get('checkpoint')
        return None if checkpoint is None else str(checkpoint)

    def _build_network(self) -> Any:
        network = MODELS.build(self.architecture)
        enable_all_stages(network)
        return network

    def _extract_dummy_features(self) -> tuple[Tensor, ...]:
        size = _DUMMY_INPUT_SIZE
        try:
            return extract_features(
                self.network, torch.zeros(1, 3, size, size)
            )
        except (AssertionError, RuntimeError) as error:
            raise UserError(
                f'The network {dict(self.architecture)} fails on a {size} x '
                f'{size} image: {error}. TransferBackbone needs a network '
                'that accepts any input size, such as a convolutional one or '
                'a ViT in a TimmNetwork.'
            ) from error

    def _check_options(self) -> None:
        init_cfg = {'type': 'Pretrained', **(self.init_cfg or {})}
        allowed_keys = {'type', 'checkpoint', 'prefix', '_scope_'}
        if (
            init_cfg['type'] != 'Pretrained'
            or not init_cfg.keys() <= allowed_keys
        ):
            raise UserError(
                "The init_cfg of a TransferBackbone is dict(type='Pretrained'"
                f', checkpoint=...), not {self.init_cfg}.'
            )
        weight_keys = 'init_cfg', 'pretrained', 'checkpoint_path'
        if any(self.architecture.get(key) for key in weight_keys):
            raise UserError(
                'Give weights as model.backbone.init_cfg.checkpoint, not '
                'inside model.backbone.network.'
            )
        is_calibrated = self.fold_bn or self.rescale or self.data_init
        if is_calibrated and not isinstance(self.network, AlexNet):
            raise UserError(
                'fold_bn, rescale and data_init are for AlexNet. For '
                f'{self.architecture["type"]}, set them to False; '
                'norm_eval=True freezes its BatchNorm statistics.'
            )
        has_norm = any(isinstance(m, _BatchNorm) for m in self.modules())
        if self.rescale and has_norm and not self.fold_bn:
            raise UserError('BatchNorm undoes rescale. Set fold_bn=True too.')
        if self.data_init and self.checkpoint is not None:
            raise UserError(
                f'data_init would replace the weights of {self.checkpoint}. '
                'Give one or the other.'
            )

    def _find_used_parameters(self, features: Sequence[Tensor]) -> set[Tensor]:
        """Return the trainable parameters on which ``features`` depend."""
        parameters = [p for p in self.parameters() if p.requires_grad]
        sums = [x.sum() for x in features if x.requires_grad]
        if not sums:
            return set()
        gradients = torch.autograd.grad(
            sums, parameters, retain_graph=True, allow_unused=True
        )
        return {p for p, g in zip(parameters, gradients) if g is not None}

    def _get_configured_preprocessing(self) -> Preprocessing | None:
        return Preprocessing(**self.preprocess) if self.preprocess else None

    def _get_default_preprocessing(self) -> Preprocessing:
        if self.checkpoint is None:
            return Preprocessing.from_normalizer_options()
        return Preprocessing()

    def _set_preprocessing(self, preprocessing: Preprocessing) -> None:
        self.grey.fill_(preprocessing.grey)
        self.local_contrast.fill_(preprocessing.local_contrast)
        # A host copy: reading a buffer would synchronize with the GPU.
        self._preprocessing = preprocessing
        for name in 'mean', 'std':
            values = torch.tensor(getattr(preprocessing, name)).view(3, 1, 1)
            rgb = values.flip(0) if preprocessing.bgr else values
            self.get_buffer(name).copy_(rgb)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(*args, **kwargs)
        self._preprocessing = self.preprocessing

    @property
    def preprocessing(self) -> Preprocessing:
        """The preprocessing that the buffers describe."""
        return Preprocessing.from_state(
            dict(self.named_buffers(recurse=False))
        )

    def _load_calibration_inputs(self, options: bool | Config) -> Tensor:
        arguments = options if isinstance(options, Mapping) else {}
        images = load_calibration_images(**arguments).to(self.mean.device)
        return self.normalize(images).cpu()

    def _load_checkpoint(self, network: nn.Module, checkpoint: str) -> str:
        """Load the weights and preprocessing, and return a log message."""
        backbone = read_backbone_checkpoint(
            checkpoint, self.init_cfg.get('prefix')
        )
        stored = backbone.preprocessing
        configured = self._get_configured_preprocessing()
        if stored and configured and stored != configured:
            raise UserError(
                f'{checkpoint} was trained with {stored}. Remove '
                'model.backbone.preprocess, which differs.'
            )
        preprocessing = (
            stored or configured or self._get_default_preprocessing()
        )
        self._set_preprocessing(preprocessing)
        if self.fold_bn and 'conv1.bn.weight' not in backbone.tensors:
            fold_batch_norm(network)  # the checkpoint is already folded
        count = load_backbone_weights(
            network, backbone, checkpoint, preprocessing.bgr
        )
        if not stored:
            inputs = self._load_calibration_inputs(dict(count=10, size=128))
            check_input_scale(network, inputs, checkpoint)
        note = (
            '' if stored or configured else ', which states no preprocessing'
        )
        return (
            f'{count} tensors from {format_path_with_hash(checkpoint)}{note}'
        )

    def init_weights(self) -> None:
        """Load or initialize the weights, then fold and rescale them."""
        # self.network may be truncated, folded, frozen or on a GPU.
        network = self._build_network()
        network.eval()
        if self.checkpoint is not None:
            description = self._load_checkpoint(network, self.checkpoint)
        else:
            initialize_randomly(network)
            description = 'random weights'
        if self.fold_bn:
            fold_batch_norm(network)
        if options := self.data_init or self.rescale:
            inputs = self._load_calibration_inputs(options)
            if self.data_init:
                initialize_from_data(network, inputs)
                description = 'data-dependent initialization'
            scales = rescale_layers(network, inputs)
            description += ', features rescaled by '
            description += ' '.join(f'{scale:.3g}' for scale in scales)
        if self.adapter_rank:
            add_adapters(network, self.adapter_rank, self.adapter_layers)
        self.network.load_state_dict(network.state_dict())
        self._is_init = True
        print_log(f'Backbone: {description}. {self.preprocessing}', 'current')

    def normalize(self, images: Tensor) -> Tensor:
        """Return the network's input for N x 3 x H x W RGB in [0, 1]."""
        if not self._preprocessing.grey:
            return (images - self.mean) / self.std
        gray = (images.mean(1, keepdim=True) - self.mean[0]) / self.std[0]
        if self._preprocessing.local_contrast:
            return equalize_contrast(gray)
        return gray.expand(-1, 3, -1, -1)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        if not self._is_input_checked:
            _check_input_range(images)
            self._is_input_checked = True
        inputs = self.normalize(images)
        features = extract_features(self.network, inputs)
        outputs = tuple(features[index] for index in self.out_indices)
        return (inputs, *outputs) if self.return_input else outputs

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if not any(p.requires_grad for p in self.parameters()):
            self.network.eval()
        for module in self.modules():
            if isinstance(module, _BatchNorm) and (
                self.norm_eval
                or (module.affine and not module.weight.requires_grad)
            ):
                module.eval()
        return self


def record_architectures(config: dict[str, Any], module: nn.Module) -> None:
    """Write the inferred ``network`` of each backbone into a model's config.

    A checkpoint with that config opens without the timm model it began from.

    Args:
        config: The config of ``module``, which is modified in place.
        module: The built model.
    """
    if isinstance(module, TransferBackbone):
        config['network'] = config.get('network') or dict(module.architecture)
        return
    for key, value in config.items():
        child = getattr(module, key, None) if isinstance(value, dict) else None
        if isinstance(child, nn.Module):
            record_architectures(value, child)


def _infer_network(checkpoint: str | None) -> Config:
    timm_config = read_timm_config(checkpoint) if checkpoint else None
    if timm_config is None:
        raise UserError(
            f'The backbone has no `network`, and its checkpoint {checkpoint} '
            'is neither timm/NAME nor a directory with model.safetensors and '
            "timm's config.json. Correct it, or set model.backbone.network."
        )
    return get_network_config(timm_config)


def _resolve_stage_indices(
    indices: Sequence[int] | None, count: int
) -> list[int]:
    if indices is None:
        return list(range(count))
    if not indices or not all(-count <= i < count for i in indices):
        raise UserError(
            f'out_indices is {indices}, and the network has {count} stages. '
            f'Use 0 to {count - 1}, or -1 for the last.'
        )
    return [index % count for index in indices]


def _check_input_range(images: Tensor) -> None:
    """Reject byte and standardized values; color jitter may exceed [0, 1]."""
    low, high = map(float, images.detach().aminmax())
    if low < -0.5 or high > 2:
        raise UserError(
            'TransferBackbone takes RGB in [0, 1] and normalizes it itself, '
            f'but got {low:.3g} to {high:.3g}. Give the data preprocessor '
            'mean=[0, 0, 0] and std=[255, 255, 255].'
        )

"""Small random timm models, in a directory or in a Hugging Face cache."""

import json

import huggingface_hub
import timm
import torch
from safetensors.torch import save_file

STATISTICS = dict(mean=[0.3, 0.4, 0.6], std=[0.2, 0.3, 0.5])
CACHED_NAME = 'timm/test_vit.r160_in1k'
_VIT = dict(embed_dim=24, depth=4, num_heads=2, img_size=32, patch_size=8)
# By a short name, the architecture and the arguments that shrink it.
MODELS = dict(
    dinov2=('vit_small_patch14_reg4_dinov2', dict(_VIT, init_values=0.5)),
    eva=('eva02_tiny_patch14_224', _VIT),
    swin=(
        'swin_tiny_patch4_window7_224',
        dict(embed_dim=8, depths=[2, 1], num_heads=[1, 1], img_size=64),
    ),
    convnext=('convnext_atto', dict(depths=[1] * 4, dims=[8] * 4)),
    resnet=('resnet10t', dict(channels=[8] * 4)),
)


def save_model(directory, name='dinov2'):
    """Write a random model in timm's format, and return it."""
    architecture, arguments = MODELS[name]
    torch.manual_seed(0)
    model = timm.create_model(architecture, num_classes=2, **arguments)
    for parameter in model.parameters():  # timm zeroes some residual branches
        parameter.data += 0.1 * torch.randn_like(parameter)
    directory.mkdir(parents=True, exist_ok=True)
    save_file(model.state_dict(), directory / 'model.safetensors')
    config = dict(
        architecture=architecture,
        model_args=arguments,
        pretrained_cfg=STATISTICS,
    )
    (directory / 'config.json').write_text(json.dumps(config))
    return model.eval()


def isolate_hub(monkeypatch, tmp_path):
    """Use an empty cache, and return the list of downloads, which all fail."""

    def download(*args):
        requests.append(args)
        raise ConnectionError

    requests = []
    monkeypatch.setattr(huggingface_hub, 'hf_hub_download', download)
    monkeypatch.setattr(
        huggingface_hub.constants, 'HF_HUB_CACHE', str(tmp_path / 'hub')
    )
    return requests


def save_to_cache(tmp_path, seed=0):
    """Cache ``CACHED_NAME`` as timm does, which is without config.json."""
    repository = tmp_path / 'hub' / f'models--{CACHED_NAME.replace("/", "--")}'
    for name in 'refs', 'snapshots/abc':
        (repository / name).mkdir(parents=True, exist_ok=True)
    (repository / 'refs/main').write_text('abc')
    torch.manual_seed(seed)
    model = timm.create_model(CACHED_NAME.removeprefix('timm/'))
    file = repository / 'snapshots/abc/model.safetensors'
    save_file(model.state_dict(), file)
    return model.eval()

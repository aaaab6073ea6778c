"""The Python files that load exported weights, as format strings.

The torchvision and timm loaders import only their own library.
"""

SIGNATURE = 'exported by mmsynssl'

_HEADER = '''\
"""A backbone for {library}, exported by mmsynssl.

Give it RGB in [0, 1] as (image - MEAN) / STD. Other values, such as
ImageNet's, give other features. Any grayscale conversion is in the weights.
"""

from pathlib import Path

{imports}

WEIGHTS = Path(__file__).with_name({{weights!r}})
MEAN = {{mean}}
STD = {{std}}
'''
_TORCHVISION = _HEADER.format(
    library='torchvision', imports='import torch\nimport torchvision'
)
_TIMM = _HEADER.format(library='timm', imports='import timm\nimport torch')

TORCHVISION_RESNET = f'''{_TORCHVISION}

def load():
    """Return the ResNet in eval mode. Set `fc` to your own classifier."""
    model = torchvision.models.resnet{{depth}}()
    model.fc = torch.nn.Identity()
    model.load_state_dict(torch.load(WEIGHTS, weights_only=True))
    return model.eval()
'''

TORCHVISION_ALEXNET = f'''{_TORCHVISION}

def load():
    """Return torchvision's AlexNet in eval mode, widened to fit these weights.

    It returns 9,216 values. Set `classifier` to one of your own.
    """
    weights = torch.load(WEIGHTS, weights_only=True)
    model = torchvision.models.alexnet()
    model.classifier = torch.nn.Identity()
    for index in 0, 3, 6, 8, 10:
        shape = weights[f'features.{{{{index}}}}.weight'].shape
        conv = model.features[index]
        model.features[index] = torch.nn.Conv2d(
            shape[1], shape[0], conv.kernel_size, conv.stride, conv.padding
        )
    model.load_state_dict(weights)
    return model.eval()
'''

_TIMM_LOAD = '''

def load(**options):
    """Return the model in eval mode; `options` go to `timm.create_model`."""
    source = dict(file=str(WEIGHTS), mean=MEAN, std=STD, num_classes=0)
    return timm.create_model(
        {name},
        pretrained=True,
        pretrained_cfg=dict(source, first_conv={first!r}, classifier='fc'),
        **options,
    ).eval()
'''

TIMM_RESNET = _TIMM + _TIMM_LOAD.format(name="'resnet{depth}'", first='conv1')

TIMM_ALEXNET = f'''{_TIMM}CHANNELS = {{channels}}


class AlexNet(torch.nn.Module):
    """conv1 to conv5. timm has no AlexNet, so this file registers one."""

    def __init__(self, in_chans=3, num_classes=0, **_):
        super().__init__()
        nn = torch.nn
        self.features, self.feature_info = nn.Sequential(), []
        shapes = (11, 4, 2), (5, 1, 2), (3, 1, 1), (3, 1, 1), (3, 1, 1)
        for stage, (out_chans, shape) in enumerate(zip(CHANNELS, shapes)):
            if stage in (1, 2):
                self.features.append(nn.MaxPool2d(3, 2))
            self.features.append(nn.Conv2d(in_chans, out_chans, *shape))
            self.features.append(nn.ReLU())
            self.feature_info.append(
                dict(
                    module=f'features.{{{{len(self.features) - 1}}}}',
                    num_chs=out_chans,
                    reduction=min(4 << stage, 16),
                )
            )
            in_chans = out_chans
        self.num_features, self.num_classes = out_chans, num_classes
        self.pool, self.fc = timm.layers.create_classifier(
            out_chans, num_classes
        )

    def forward_features(self, x):
        return self.features(x)

    def forward(self, x):
        return self.fc(self.pool(self.features(x)))


@timm.models.register_model
def mmsynssl_alexnet(pretrained=False, **options):
    return timm.models.build_model_with_cfg(
        AlexNet,
        'mmsynssl_alexnet',
        pretrained,
        feature_cfg=dict(flatten_sequential=True),
        **options,
    )
{_TIMM_LOAD.format(name="'mmsynssl_alexnet'", first='features.0')}'''

# Appended to a loader, after the source of `equalize_contrast`.
LOCAL_CONTRAST = '''

def equalize_input(layer, inputs):
    return equalize_contrast(inputs[0])


def load(load_model=load, **options):
    """Return the model, whose first layer equalizes contrast as in training.

    The weights give other features without this step.
    """
    model = load_model(**options)
    conv = next(m for m in model.modules() if isinstance(m, torch.nn.Conv2d))
    conv.register_forward_pre_hook(equalize_input)
    return model
'''

OPENMMLAB = """\
# A backbone for OpenMMLab, exported by mmsynssl. Use both dicts: another mean
# or std gives other features. Any grayscale conversion is in the weights.
# mmseg and mmdet call `to_rgb` `bgr_to_rgb`.
data_preprocessor = dict(mean={mean}, std={std}, to_rgb=True)
backbone = {network}
backbone['init_cfg'] = dict(
    type='Pretrained', checkpoint={weights!r}, prefix='backbone.'
)
"""

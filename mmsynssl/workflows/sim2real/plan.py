"""The stages of sim-to-real training and their configs."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from mmengine import Config

from mmsynssl.config.loading import DATALOADER_KEYS, get_pipeline
from mmsynssl.engine.dataloader import derive_seed
from mmsynssl.synthesis.settings import build_settings
from mmsynssl.tasks.selftrain.pipelines import get_image_loader
from mmsynssl.tasks.selftrain.student_wrapper import is_detector_config
from mmsynssl.utils import UserError
from mmsynssl.workflows.pseudo_boxes import add_pseudo_labels
from mmsynssl.workflows.selftrain.labeled_data import iterate_leaf_datasets
from mmsynssl.workflows.selftrain.plan import build_stage_config
from mmsynssl.workflows.spec import (
    Constraint,
    PositiveFloat,
    PositiveInt,
    parse_spec,
)

SPEC_KEY = 'sim2real'
SOURCE, ADAPTED = 'source', 'adapted'
_EVALUATION_LOADERS = 'val_dataloader', 'test_dataloader'

_Fraction = Annotated[
    float, Constraint(lambda value: 0 < value < 1, 'above 0 and below 1')
]


@dataclass(frozen=True)
class PseudoLabelSpec:
    """The ``pseudo_label`` key of ``sim2real``.

    Args:
        threshold: See ``DetectorPseudoLabel``.
        relative_threshold: See ``DetectorPseudoLabel``.
        ignore_threshold: See ``DetectorPseudoLabel``.
        ema_decay: See ``DetectorPseudoLabel``. At 1 the teacher stays the
            source model.
        views: See ``DetectorPseudoLabel``.
        real_fraction: The fraction of each batch that comes from real images.
            The rest comes from renders.
    """

    threshold: float = 0.5
    relative_threshold: float = 0
    ignore_threshold: float | None = None
    ema_decay: float = 0.998
    views: PositiveInt = 1
    real_fraction: _Fraction = 0.5


@dataclass(frozen=True)
class Sim2RealSpec:
    """The ``sim2real`` key of a config.

    Args:
        scenes: The number of scenes to train on.
        test_scenes: The number of other scenes that score each stage.
        render: The arguments of ``ObjectSettings``, except ``objects``.
        length: A factor on ``scenes`` and on the steps of both stages.
        source: Overrides of the config for the source stage, and its own
            ``length``.
        adapted: The same for the adapted stage.
        pseudo_label: The values of a ``PseudoLabelSpec``, or ``None`` to adapt
            without pseudo-labels.
        discriminator: The arguments of a ``DomainDiscriminator`` for the
            adapted stage, except ``dataloader``.
    """

    scenes: PositiveInt = 150
    test_scenes: PositiveInt = 5
    render: Mapping[str, Any] = field(default_factory=dict)
    length: PositiveFloat = 1
    source: Mapping[str, Any] = field(default_factory=dict)
    adapted: Mapping[str, Any] = field(default_factory=dict)
    pseudo_label: Mapping[str, Any] | None = field(default_factory=dict)
    discriminator: Mapping[str, Any] | None = None

    def parse_pseudo_label(self) -> PseudoLabelSpec | None:
        """Validate ``pseudo_label`` and fill in its defaults."""
        if self.pseudo_label is None:
            return None
        source = f'{SPEC_KEY}.pseudo_label'
        return parse_spec(PseudoLabelSpec, self.pseudo_label, source)


def list_rendered_datasets(
    config: Config, keys: Sequence[str] = DATALOADER_KEYS
) -> list[Any]:
    """Return each ``RenderedDetDataset`` config of the loaders ``keys``."""
    return [
        dataset
        for loader in filter(None, map(config.get, keys))
        for dataset in iterate_leaf_datasets(loader.dataset)
        if str(dataset.get('type')).endswith('RenderedDetDataset')
    ]


def _set_class_count(node: Any, count: int) -> None:
    """Set every ``num_classes`` of a model config, except a backbone's."""
    if isinstance(node, Mapping):
        if 'num_classes' in node:
            node['num_classes'] = count  # type: ignore[index]
        node = [value for key, value in node.items() if key != 'backbone']
    if isinstance(node, list | tuple):
        for child in node:
            _set_class_count(child, count)


def _build_base_config(
    config: Config, spec: Sim2RealSpec, meshes: str, classes: Sequence[str]
) -> Config:
    """Return a copy of ``config`` that trains on renders of ``meshes``."""
    config = copy.deepcopy(config)
    config.setdefault(SPEC_KEY, {})
    randomness = config.get('randomness') or {}
    config.randomness = {**randomness, 'seed': randomness.get('seed') or 0}
    config.default_scope = config.get('default_scope') or 'mmdet'
    model = {'_scope_': config.default_scope, **(config.get('model') or {})}
    training = list_rendered_datasets(config, ['train_dataloader'])
    if not (
        is_detector_config(model)
        and training
        and list_rendered_datasets(config, ['test_dataloader'])
    ):
        raise UserError(
            f'{config.filename} is not a config for sim2real. It needs a '
            'detector of mmdetection, and a training and a test dataset of '
            'the type mmsynssl.RenderedDetDataset. Inherit '
            'mmsynssl::sim2real/rtmdet_2h.py.'
        )
    render = dict(spec.render, objects=meshes)
    test_seed = build_settings(**render).seed + 1
    for dataset in list_rendered_datasets(config, _EVALUATION_LOADERS):
        settings = dict(render, scenes=spec.test_scenes, seed=test_seed)
        dataset.update(data_root=None, render=settings)
    for dataset in training:
        scenes = max(1, round(spec.scenes * spec.length))
        dataset.update(data_root=None, render=dict(render, scenes=scenes))
    _set_class_count(config.model, len(classes))
    return config


def plan_stages(
    config: Config, spec: Sim2RealSpec, meshes: str, classes: Sequence[str]
) -> dict[str, Config]:
    """Build the config of each stage as a plain detector on renders.

    Args:
        config: A config of mmdetection, with an optional ``sim2real`` key.
        spec: The value of that key.
        meshes: The directory of meshes.
        classes: Its classes.

    Returns:
        The configs of ``source`` and ``adapted``.

    Raises:
        UserError: If the config does not train a detector on renders.
    """
    base = _build_base_config(config, spec, meshes, classes)
    stages = {
        name: build_stage_config(base, getattr(spec, name), name, SPEC_KEY)
        for name in (SOURCE, ADAPTED)
    }
    # With the same seed it would repeat the batches of the source stage.
    randomness = stages[ADAPTED].randomness
    randomness.seed = derive_seed(randomness.seed, 1)
    return stages


def build_adaptation_config(
    config: Config, spec: Sim2RealSpec, image_list: str | None
) -> Config:
    """Add the pseudo-labels and the discriminator to a stage's config.

    Args:
        config: The adapted stage's config from ``plan_stages``.
        spec: The value of the ``sim2real`` key.
        image_list: The JSON file that lists the unlabeled images, or ``None``
            for a config that is only fingerprinted.

    Returns:
        A new config.
    """
    config = copy.deepcopy(config)
    loader = config.train_dataloader
    if spec.discriminator is not None:
        images = dict(
            type='mmsynssl.UnlabeledImageDataset',
            files=image_list,
            pipeline=get_pipeline(loader),
        )
        hook = dict(
            spec.discriminator,
            type='mmsynssl.DomainDiscriminator',
            dataloader=dict(num_workers=None, dataset=images),
        )
        config.custom_hooks = [*(config.get('custom_hooks') or ()), hook]
    if pseudo_label := spec.parse_pseudo_label():
        options = dict(vars(pseudo_label))
        # The student's batch keeps its size, although each image that the
        # loader gives becomes several samples.
        key = 'batch_size' if loader.get('batch_size') else 'global_batch_size'
        size = loader.get(key) or 1
        real_size = size * options.pop('real_fraction')
        image_count = max(1, round(real_size / pseudo_label.views))
        render_count = max(1, round(size - real_size))
        loader[key] = render_count + image_count
        add_pseudo_labels(config, config, options, (render_count, image_count))
        loader.dataset.photos = image_list
    return config


def build_scoring_config(
    config: Config, path: str, classes: Sequence[str], has_masks: bool
) -> Config:
    """Return a copy of a stage's config that tests on a COCO file.

    Args:
        config: A config from ``plan_stages``.
        path: The file, which holds the content of ``read_annotations``.
        classes: The classes of the detector.
        has_masks: Whether the file has masks. They are scored if the config's
            own evaluator scores masks.
    """
    config = copy.deepcopy(config)
    pipeline = get_pipeline(config.test_dataloader)
    config.test_dataloader.dataset = dict(
        type='mmdet.CocoDataset',
        ann_file=path,
        data_prefix=dict(img=''),
        metainfo=dict(classes=list(classes)),
        test_mode=True,
        pipeline=[
            get_image_loader(pipeline),
            *(step for step in pipeline if 'Load' not in step['type']),
        ],
    )
    # The scores by class are those of the last metric.
    scores_masks = has_masks and 'segm' in str(config.test_evaluator)
    config.test_evaluator = dict(
        type='mmdet.CocoMetric',
        ann_file=path,
        metric=['segm', 'bbox'] if scores_masks else 'bbox',
        classwise=True,
    )
    return config

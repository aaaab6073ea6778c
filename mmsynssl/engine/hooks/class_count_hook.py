"""Consistency checks between a model's heads and the datasets' classes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner
from torch import nn

from mmsynssl.models.model_config import uses_only_sigmoid_losses
from mmsynssl.utils import UserError
from mmsynssl.utils.class_directories import normalize_class_name
from mmsynssl.utils.file_index import format_examples

# The libraries are optional and slow to import, so classes are matched by
# name. For each base class, these are the heads that predict the classes.
_HEAD_PATHS = {
    'ImageClassifier': ['head'],
    'EncoderDecoder': ['decode_head', 'auxiliary_head'],
    'BaseDetector': [
        *('bbox_head', 'mask_head'),
        *('roi_head.bbox_head', 'roi_head.mask_head'),
    ],
}
# Models and heads whose outputs are not the classes of the dataset.
_EXEMPT_CLASSES = {
    *('DepthEstimator', 'GeometryEstimator', 'NormalEstimator', 'STDCHead'),
    *('GLIP', 'GroundingDINO', 'RPN'),
}


def _get_base_names(module: nn.Module) -> set[str]:
    return {cls.__name__ for cls in type(module).__mro__}


def _find_class_heads(model: nn.Module) -> Iterator[tuple[str, Any]]:
    """Yield the config key and module of each head that predicts classes."""
    base_names = _get_base_names(model)
    if base_names & _EXEMPT_CLASSES:
        return
    modules = dict(model.named_modules())
    for base_name in base_names & _HEAD_PATHS.keys():
        for path in _HEAD_PATHS[base_name]:
            heads = {path: modules.get(path)}
            if isinstance(module := heads[path], nn.ModuleList):
                heads = {f'{path}.{i}': head for i, head in enumerate(module)}
            for key, head in heads.items():
                if (
                    head is not None
                    and isinstance(getattr(head, 'num_classes', None), int)
                    and not getattr(head, 'class_agnostic', False)
                    and not _get_base_names(head) & _EXEMPT_CLASSES
                ):
                    yield f'model.{key}.num_classes', head


def _get_classes(metainfo: Any) -> Sequence[str]:
    """Return the class names; of a panoptic dataset, those with boxes."""
    if not isinstance(metainfo, Mapping):
        return ()
    return metainfo.get('thing_classes') or metainfo.get('classes') or ()


def _find_max_label(dataset: Any) -> int:
    """Return the largest label of an mmpretrain dataset, or -1."""
    if not hasattr(dataset, 'get_gt_labels') or not len(dataset):
        return -1
    if 'gt_label' not in dataset.get_data_info(0):
        return -1
    labels = (max(dataset.get_cat_ids(i) or [-1]) for i in range(len(dataset)))
    return max(labels)


def check_class_count(model: nn.Module, dataset: Any, split: str) -> None:
    """Check that every head of a model has the dataset's number of classes.

    Args:
        model: A classifier, segmentor or detector, or a model whose
            ``student`` is one. Any other model passes.
        dataset: The dataset. If its ``metainfo`` names no classes, only its
            largest label is compared.
        split: ``train``, ``val`` or ``test``, for the error message.

    Raises:
        UserError: If a head's ``num_classes`` does not fit.
    """
    heads = dict(_find_class_heads(getattr(model, 'student', model)))
    classes = _get_classes(getattr(dataset, 'metainfo', None))
    max_label = _find_max_label(dataset) if heads and not classes else -1
    mismatches = []
    for key, head in heads.items():
        count = head.num_classes
        if count == 1 and len(classes) == 2:
            count += uses_only_sigmoid_losses(head)
        if count <= max_label or (classes and count != len(classes)):
            mismatches.append(f'{key} is {head.num_classes}')
    if not mismatches:
        return
    content = f'the label {max_label}'
    if classes:
        names = format_examples(list(map(str, classes)))
        content = f'{len(classes)} classes ({names})'
    raise UserError(
        f'{" and ".join(mismatches)}, but {split}_dataloader.dataset has '
        f'{content}. Set num_classes to the number of classes, or name the '
        "dataset's classes in metainfo=dict(classes=[...])."
    )


def check_class_order(
    classes: Sequence[str], reference: Sequence[str], sources: tuple[str, str]
) -> None:
    """Check that the classes which two lists share have the same indices.

    Args:
        classes: The class names of a dataset.
        reference: The class names that the model learns or has learned.
        sources: Where the two lists come from, for the error message.

    Raises:
        UserError: If a name has different indices in the two lists.
    """
    keys, reference_keys = (
        [normalize_class_name(str(name)) for name in names]
        for names in (classes, reference)
    )
    reference_indices = {key: i for i, key in enumerate(reference_keys)}
    for index, key in enumerate(keys):
        is_aligned = reference_keys[index : index + 1] == [key]
        if key in reference_indices and not is_aligned:
            raise UserError(
                f'The class {classes[index]!r} has the index {index} in '
                f'{sources[0]}, but {reference_indices[key]} in {sources[1]}. '
                'Give both the same classes in the same order, in '
                'metainfo=dict(classes=[...]).'
            )


class ClassCountHook(Hook):
    """Stop a run whose heads, splits or checkpoint disagree on the classes.

    Before training or testing, ``num_classes`` of every classification,
    segmentation and detection head must equal the dataset's class count, and
    a class must have one index in all splits and in a resumed or tested
    checkpoint. The runner always has this hook.
    """

    priority = 'HIGHEST'

    def __init__(self) -> None:
        self._trained_classes: Sequence[str] = ()
        self._source = ''

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        metainfo = (checkpoint.get('meta') or {}).get('dataset_meta')
        self._trained_classes = _get_classes(metainfo)
        self._source = 'the checkpoint'

    def _check_dataset(self, runner: Runner, dataset: Any, split: str) -> None:
        model = runner.model
        model = model.module if is_model_wrapper(model) else model
        classes = _get_classes(getattr(dataset, 'metainfo', None))
        sources = f'{split}_dataloader.dataset', self._source
        check_class_order(classes, self._trained_classes, sources)
        # An mmpretrain split that lacks the last class directories is valid.
        is_prefix = (
            split != 'train'
            and 'ImageClassifier' in _get_base_names(model)
            and 0 < len(classes) < len(self._trained_classes)
            and set(classes) <= set(self._trained_classes)
        )
        if not is_prefix:
            check_class_count(model, dataset, split)

    def before_train(self, runner: Runner) -> None:
        if runner.iter == 0:  # fine-tuning may change the classes
            self._trained_classes = ()
        dataset = runner.train_dataloader.dataset
        self._check_dataset(runner, dataset, 'train')
        metainfo = getattr(dataset, 'metainfo', None)
        self._trained_classes = _get_classes(metainfo)
        self._source = 'train_dataloader.dataset'
        if runner.val_loop is not None:
            self._check_dataset(runner, runner.val_dataloader.dataset, 'val')

    def before_test(self, runner: Runner) -> None:
        self._check_dataset(runner, runner.test_dataloader.dataset, 'test')

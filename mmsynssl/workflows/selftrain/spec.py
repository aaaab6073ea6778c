"""The ``selftrain`` key of a config."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from mmengine import Config

from mmsynssl.utils import UserError
from mmsynssl.workflows.spec import (
    Constraint,
    PositiveFloat,
    PositiveInt,
    parse_spec,
)

_Path = str | os.PathLike
_Fraction = Annotated[
    float, Constraint(lambda value: 0 <= value < 1, 'at least 0 and below 1')
]
_Probability = Annotated[
    float, Constraint(lambda value: 0 <= value <= 1, 'a number from 0 to 1')
]
_FinetuneOverrides = Annotated[
    Mapping[str, Any],
    Constraint(lambda value: 'model' not in value, 'a dict without a model'),
]


@dataclass(frozen=True)
class SelfTrainingSpec:
    """The ``selftrain`` key of a config.

    Args:
        photos: One or more directories of unlabeled images.
        count: The size of a fixed random subset of those images to use.
        mode: Whether the teacher runs at every step of the student
            (``online``), or labels each image once (``offline``).
        rounds: The number of students; each fine-tuned one teaches the next.
        soft: See ``PseudoLabel``.
        flip: See ``PseudoLabel``.
        threshold: See ``PseudoLabel``.
        teacher_checkpoint: A trained teacher, which replaces its training.
        stored_teacher: Whether the teacher's backbone and decode head are
            those in the config that ``teacher_checkpoint`` stores.
        length: A factor on the number of steps of every stage.
        teacher: Overrides of the config for the teacher, and its own
            ``length``.
        student: The same for every student.
        finetune: The same for every fine-tuning.
        skip: The fine-tunings to omit; ``student_ft`` stands for all rounds.
        labeled_fraction: The fraction of a student's batch that is labeled.
        strong_views: See ``PseudoLabel``.
        cutmix_prob: See ``PseudoLabel``.
        ema_decay: See ``PseudoLabel``. Each student then starts from the
            weights of its teacher.
        rooms: A store of rendered rooms, or the arguments of
            ``RenderedViewDataset``, to add to the labeled data.
        rooms_fraction: The fraction of rooms among a batch's labeled samples.
        control: Whether to also train the student's network on the labeled
            data alone, with the compute of all other stages.
        control_length: A factor on the compute of the control.
        metric: The score that selects the control's checkpoint and gives the
            gain. It is maximized for segmentation, where the default is
            ``mIoU``, and minimized for other tasks.
    """

    photos: _Path | Sequence[_Path]
    count: PositiveInt | None = None
    mode: Literal['online', 'offline'] = 'online'
    rounds: PositiveInt = 1
    soft: bool = False
    flip: bool = False
    threshold: _Fraction = 0
    teacher_checkpoint: _Path | None = None
    stored_teacher: bool = False
    length: PositiveFloat = 1
    teacher: Mapping[str, Any] = field(default_factory=dict)
    student: Mapping[str, Any] = field(default_factory=dict)
    finetune: _FinetuneOverrides = field(default_factory=dict)
    skip: Sequence[Literal['teacher_ft', 'student_ft']] = ()
    labeled_fraction: _Fraction = 0
    strong_views: bool = False
    cutmix_prob: _Probability = 0
    ema_decay: _Probability | None = None
    rooms: _Path | Mapping[str, Any] | None = None
    rooms_fraction: _Fraction = 0.5
    control: bool = False
    control_length: PositiveFloat = 1
    metric: str = 'mIoU'

    @classmethod
    def from_config(cls, config: Config) -> 'SelfTrainingSpec':
        """Read and validate the ``selftrain`` key of ``config``."""
        values = config.get('selftrain') or {}
        if not isinstance(values, Mapping) or not values.get('photos'):
            raise UserError(
                f'{config.filename} names no unlabeled images. Add '
                "selftrain = dict(photos='path/to/directory'), or pass "
                '--data.'
            )
        return parse_spec(cls, values, 'selftrain')

    @property
    def image_directories(self) -> list[str]:
        """The directories of ``photos``."""
        if isinstance(self.photos, str | os.PathLike):
            return [os.fspath(self.photos)]
        return [os.fspath(path) for path in self.photos]

    @property
    def label_options(self) -> dict[str, Any]:
        """The keyword arguments of ``PseudoLabeler``."""
        return dict(soft=self.soft, flip=self.flip, threshold=self.threshold)

    @property
    def augmentation_options(self) -> dict[str, Any]:
        """The enabled arguments of ``PseudoLabel`` that need no teacher."""
        names = 'strong_views', 'cutmix_prob'
        return {k: getattr(self, k) for k in names if getattr(self, k)}

    @property
    def student_options(self) -> dict[str, Any]:
        """The enabled arguments of ``PseudoLabel``, but ``label_options``."""
        options = self.augmentation_options
        if self.ema_decay is not None:
            options['ema_decay'] = self.ema_decay
        return options

    def check_task(self, task: str) -> None:
        """Raise ``UserError`` if an option does not apply to ``task``."""
        if self.ema_decay is not None and self.mode != 'online':
            raise UserError(
                'With selftrain.ema_decay the teacher changes at every step. '
                "Set selftrain.mode='online'."
            )
        if task != 'seg' and self.rooms:
            raise UserError(
                f'selftrain.rooms is for segmentation. For {task} labels, put '
                'a RenderedViewDataset in train_dataloader.'
            )
        if task != 'seg' and self.control and self.metric == 'mIoU':
            raise UserError(
                f'The control of a {task} model needs selftrain.metric: the '
                'name of an error that test_evaluator reports.'
            )
        if task != 'seg' and self.soft:
            raise UserError(
                f'selftrain.soft is for segmentation; {task} labels are '
                'continuous already. Remove it.'
            )
        if task != 'seg' and self.threshold and not self.flip:
            raise UserError(
                f'The confidence of a {task} label is its agreement with the '
                "mirror image's. Set selftrain.flip=True to use a threshold."
            )

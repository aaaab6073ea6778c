"""Class indices for the object categories that the renderer records."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from mmsynssl.datasets.sources import PackedSource, ViewSource
from mmsynssl.utils import UserError

#: The number of classes, including class 0, which the loss ignores.
MAX_CATEGORY_COUNT = 128

#: The categories of the built-in rooms, which are classes 1 onward in every
#: store. New names go at the end, so that no index changes.
BUILT_IN_CATEGORIES = tuple(
    """
    animal armchair ball basket bathtub bed bird blind book_pile book_row
    bookcase bottle bowl candlestick ceiling ceiling_lamp chair clock coat_rack
    coffee_maker coffee_table cooker_hood counter crate curtains cushion desk
    desk_lamp dining_table door dresser fan fireplace floor floor_lamp
    floor_plant flowers fridge fruit fruit_bowl goblet guitar jar keyboard
    laptop laundry loudspeaker microwave mirror monitor mug nightstand
    noticeboard office_chair ottoman package papers pen_pot photo_frame picture
    plates pot_plant printer radiator rug saucepan shoe shower side_table
    sideboard sofa stool stove suitcase switch table_lamp teapot teddy
    telephone television toaster toilet toilet_roll towel_rail towels toy_car
    toy_plane vase wall wall_cabinet wall_shelf wardrobe washbasin
    washing_machine window
    """.split()  # noqa: SIM905
)


def _assign_classes(counts: Counter[str]) -> list[str]:
    """Return the category of classes 1 onward, given each one's frequency.

    Other categories follow the built-in ones. If the indices run out, the
    most frequent categories take those of the least frequent built-in ones.
    """
    capacity = MAX_CATEGORY_COUNT - 1
    frequent = {name for name, _ in counts.most_common(capacity)}
    names = list(BUILT_IN_CATEGORIES[:capacity])
    replaceable = [name for name in names if name not in frequent]
    replaceable.sort(key=counts.__getitem__, reverse=True)
    for name in sorted(frequent.difference(names)):
        if len(names) < capacity:
            names.append(name)
        else:
            names[names.index(replaceable.pop())] = name
    return names


class CategoryMapper:
    """Map the instance ids of a rendered store to classes such as ``teapot``.

    Args:
        source: A store that ``mmsynssl render`` wrote.

    Attributes:
        names: The category of classes 1 onward. Any other is class 0.

    Raises:
        UserError: If ``source`` does not record categories.
    """

    def __init__(self, source: ViewSource) -> None:
        metadata = []
        if isinstance(source, PackedSource):
            metadata = source.read_scene_metadata()
        if not metadata or any('instances' not in x for x in metadata):
            raise UserError(
                f'{source.root} does not record the categories of its '
                'objects, which only `mmsynssl render` does. Set '
                'families=False in the dataset.'
            )
        scenes = [entry['instances'] for entry in metadata]
        self._counts = Counter(name for names in scenes for name in names)
        # For each scene and instance id, 1 + the index in `_counts`, or 0.
        indices = {name: i for i, name in enumerate(self._counts, 1)}
        shape = len(scenes), 1 + max(map(len, scenes))
        self._categories = np.zeros(shape, np.int32)
        for row, names in zip(self._categories, scenes):
            row[1 : len(names) + 1] = [indices[name] for name in names]
        self.set_names(_assign_classes(self._counts))

    def set_names(self, names: Sequence[str], extend: bool = False) -> None:
        """Set the category of each class.

        Args:
            names: The category of classes 1 onward.
            extend: Whether the store's other categories get the unused class
                indices, the most frequent first.
        """
        self.names = list(names)
        if extend:
            unused_count = MAX_CATEGORY_COUNT - 1 - len(names)
            others = [
                n for n, _ in self._counts.most_common() if n not in names
            ]
            self.names += others[:unused_count]
        classes = {name: i for i, name in enumerate(self.names, 1)}
        lookup = [0, *(classes.get(name, 0) for name in self._counts)]
        self._classes = np.array(lookup, np.uint8)[self._categories]

    def map_instances(self, instance: np.ndarray, scene: int) -> np.ndarray:
        """Return the H x W uint8 classes of a scene's H x W instance ids."""
        return self._classes[scene].take(instance)

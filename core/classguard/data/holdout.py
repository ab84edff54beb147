"""The images that training sets aside."""

import numpy as np
from numpy.typing import NDArray

from classguard.data.imageset import ImageSet


def held_out(images: ImageSet, count: int) -> NDArray[np.bool_]:
    """The mask of `count` images, or the few more that keep every group whole.

    No seed plays a part, and a larger count holds every image of a smaller one.
    """
    # Trained models rely on this split, and only RandomState's stream is the same in every NumPy.
    turn = np.random.RandomState(0).permutation(len(images))
    if images.groups is not None:
        _, first, group = np.unique(images.groups, return_index=True, return_inverse=True)
        turn = np.where(images.groups == "", turn, turn[first][group])
    return turn <= np.sort(turn)[:count].max(initial=-1)

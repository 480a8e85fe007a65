"""What a mask gains where a step brings in pixels from outside the image."""

import numpy as np
import pytest
from support import encode, picture
from support.spatial_targets import Drawn, first_batch

import recfeed as rf
from recfeed import transforms as T

CLASSES = picture(40, 56)[..., 0] // 64 + 1
FLIP = T.RandomHorizontalFlip(1)


@pytest.mark.parametrize(
    ("array", "fill"),
    [
        (CLASSES, 255),
        (CLASSES.astype(np.int64), 255),
        (CLASSES % 2, 255),
        (CLASSES % 2 * 255, 0),
        (CLASSES > 2, 0),
        (CLASSES * 0, 0),
        (np.dstack([CLASSES % 2] * 2), 0),
        (CLASSES.astype(np.uint16), 0),
        (CLASSES.astype(np.int32) * 1000, 0),
        (CLASSES / 2, 0),
    ],
)
def test_only_a_map_of_classes_is_filled_with_255(array, fill):
    (mask,) = first_batch(Drawn([rf.Mask(array)]), [T.Pad(2)]).targets
    assert (mask.dtype, mask[:2].min(), mask[:2].max()) == (array.dtype, fill, fill)


def test_a_padded_batch_has_each_masks_own_fill():
    samples = [(picture(side, side), rf.Mask(np.ones((side, side)), side)) for side in (9, 5, 7)]
    assert first_batch(samples, [FLIP], collate="pad").targets.data[1:, 8, 8].tolist() == [5, 7]


@pytest.mark.frameworks
@pytest.mark.parametrize("is_built_in", [False, True])
def test_each_transform_of_torchvisions_keeps_the_fill_that_it_was_given(is_built_in):
    from PIL import Image
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    chain = v2.Compose(
        [
            v2.Pad(1, fill={tv_tensors.Mask: 7, "others": 0}),
            v2.RandomApply([v2.Pad(2, fill={tv_tensors.Image: 9, "others": 0})], p=1),
            v2.Pad(1, fill=30),
            v2.RandomAffine((90, 90), fill={tv_tensors.Mask: 20, "others": 0}),
        ]
    )
    mask = rf.Mask(CLASSES, 200)
    source = rf.Images([encode(picture(40, 56))], [mask]) if is_built_in else Drawn([mask])
    _, expected = chain(Image.fromarray(picture(40, 56)), tv_tensors.Mask(CLASSES))
    # A transform that was given no fill, or a colour, leaves it to the mask.
    steps = [chain, v2.Pad(1), v2.Pad(1, fill=(1, 2, 3)), T.Pad(1)]
    batch = first_batch(source, steps, fields=["image", "target", "matrix"])
    np.testing.assert_array_equal(batch["target"], [np.pad(expected, 3, constant_values=200)])
    plain = first_batch(Drawn([0]), steps, fields=["image", "matrix"])
    np.testing.assert_array_equal(batch["matrix"], plain["matrix"])


@pytest.mark.frameworks
def test_a_fill_for_masks_keeps_other_targets_in_the_engine():
    from torchvision.transforms import v2

    source = rf.Images([encode(picture(40, 56))], [3])
    with rf.Loader(source, [v2.Pad(1, fill={"others": 9})], batch_size=1) as loader:
        next(iter(loader))
        assert loader.stats()["planned_in_python"] == 0

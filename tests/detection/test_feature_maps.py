"""The maps and anchors of every SSD in GluonCV 0.10.5, as its real networks gave them."""

import json
import zlib

import pytest
from support import GOLDEN

import recfeed as rf
from recfeed.compat.gluoncv.data.transforms.presets.ssd import SSDDefaultTrainTransform
from recfeed.detection import ssd_anchors, ssd_feature_maps

NETWORKS = json.loads((GOLDEN / "ssd/networks.json").read_text())


@pytest.mark.parametrize("case", NETWORKS)
def test_the_maps_and_anchors_are_the_networks(case):
    name, size = case.split("@")
    height, width = map(int, size.split("x"))
    assert list(map(list, ssd_feature_maps(name, height, width))) == NETWORKS[case]["maps"]
    # The custom networks were made with no `transfer`, which gives them COCO's sizes.
    anchors = ssd_anchors(name.replace("custom", "coco"), height, width)
    assert zlib.crc32(anchors.astype("<f4").tobytes()) == NETWORKS[case]["crc32"]
    # Bare values, as a network gives them, suit their own size and not twice that.
    SSDDefaultTrainTransform(width, height, anchors.tolist())
    with pytest.raises(rf.ConfigError, match="made for images of about"):
        SSDDefaultTrainTransform(2 * width, 2 * height, anchors.tolist())


def test_the_maps_of_your_own_strides_count_the_anchors():
    options = {"ratios": [[2], [1, 2, 3]], "sizes": [8, 16, 32]}
    fine, coarse = ssd_feature_maps((8, 16), 60, 100, **options)
    assert (fine.rows, fine.columns, fine.anchors_per_cell) == (8, 13, 3)
    assert coarse == (4, 7, 4)
    assert len(ssd_anchors((8, 16), 60, 100, **options)) == 8 * 13 * 3 + 4 * 7 * 4
    assert ssd_feature_maps([8], 60, 100, maps=[(7, 12)]) == [(7, 12, 4)]


def test_a_quantised_model_has_the_maps_of_its_original():
    maps = ssd_feature_maps("ssd_512_mobilenet1.0_voc_int8", 512, 512)
    assert list(map(list, maps)) == NETWORKS["ssd_512_mobilenet1_0_voc@512x512"]["maps"]


def test_an_input_too_small_for_the_last_map_is_refused():
    with pytest.raises(rf.ConfigError, match="at least 257 pixels, not 256"):
        ssd_feature_maps("ssd_300_resnet34_v1b_voc", 256, 300)

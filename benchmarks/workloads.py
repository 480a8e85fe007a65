"""recfeed's steps for the workloads that other loaders have too, without `Normalize`."""

import common
import recfeed as rf
from recfeed import transforms as T


def in_python(image):
    return image[::-1].copy()


def ssd_targets():
    side = common.SIDE["ssd"]
    return rf.detection.SSDTargets(rf.detection.ssd_anchors(common.SSD_MODEL, side, side))


def steps_of(workload):
    if workload == "val":
        return [T.Resize(256), T.CenterCrop(224)]
    if workload == "faces":
        return [T.RandomHorizontalFlip()]
    if workload == "ssd":
        steps = [T.RandomPhotometricDistort(), T.RandomZoomOut(common.SSD_FILL), T.RandomIoUCrop()]
        return [*steps, T.RandomHorizontalFlip(), T.Resize((512, 512))]
    steps = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
    if workload == "heavy":
        steps += [
            T.RandomAffine(25, shear=11.3, interpolation="bilinear"),
            T.ColorJitter(0.2, 0.2, 0.2),
            T.RandomLighting(0.2),
        ]
    return steps

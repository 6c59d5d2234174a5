"""Every model against the tolerance table, on a few photos. accuracy.py runs all of them."""

import os

import pytest

import accuracy
from places import BUILD

DEVICE = os.environ.get("TIERCEL_TEST_DEVICE", "cpu")
PHOTO_COUNT = 10

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not accuracy.PHOTOS.exists(), reason="needs $TIERCEL_TEST_DATA"),
]


@pytest.mark.parametrize("batch", [1, 32])
@pytest.mark.parametrize("model", [*accuracy.DETECTORS, accuracy.CLASSIFIER])
def test_model_is_within_the_tolerances(model, batch):
    photos = sorted(accuracy.PHOTOS.iterdir())[:PHOTO_COUNT]
    run = accuracy.Run(model, DEVICE, "fp32", batch)
    summary, faults = accuracy.judge(accuracy.record(BUILD / "tiercel", run, photos))
    assert not faults, summary

"""Random graphs: fused against unfused, and both against ONNX Runtime.

TIERCEL_RANDOM_GRAPHS=N tries that many of each kind.
"""

import os

import pytest

import networks
from networks import assert_close, expected, noise_images
from random_graphs import KINDS, RandomGraph


@pytest.mark.parametrize("seed", range(int(os.environ.get("TIERCEL_RANDOM_GRAPHS", "15"))))
@pytest.mark.parametrize("kind", KINDS)
def test_random_graph(kind, seed, tmp_path):
    g = RandomGraph(seed)
    path = g.save(tmp_path / "model.onnx", g.grow(KINDS[kind], 30))
    images = noise_images(*g.shape[2:])
    fused, unfused = networks.run(path, images), networks.run(path, images, unfused=True)
    references = expected(path, images)
    assert unfused.steps != fused.steps
    assert_close(fused.outputs, unfused.outputs)
    assert_close(fused.outputs + unfused.outputs, references * 2)
    assert_close(networks.run(path, images, precision="fp16").outputs, references, 3e-2)

"""Trains the demo's small segmentation model on generated scenes. It knows only their shapes.

python train.py shapes.onnx     takes a few minutes on one core (needs PyTorch)
"""

import sys

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from scenes import NAMES, Scene, random_scene

STRIDES = (8, 16, 32)
LEVEL_SIDES = (44, 72)  # an object longer than these goes to the next coarser level
COEFFICIENTS = 32
TRAINING_SIDE, BATCH, STEPS = 128, 12, 2400
EXPORT_HEIGHT, EXPORT_WIDTH = 192, 320


def layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


class Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.halve, self.refine = layer(inputs, outputs, stride=2), layer(outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.halve(x)
        return x + self.refine(x)


def join(coarse: Tensor, fine: Tensor) -> Tensor:
    return torch.cat([functional.interpolate(coarse, scale_factor=2.0), fine], dim=1)


def anchor_grid(height: int, width: int) -> Tensor:
    """x, y and stride of every anchor, as rows."""
    cells = [
        (s * (x + 0.5), s * (y + 0.5), s)
        for s in STRIDES
        for y, x in np.ndindex(height // s, width // s)
    ]
    return torch.tensor(cells, dtype=torch.float32).T


class Network(nn.Module):
    """Gives corner boxes, class logits and mask coefficients for each anchor, and prototypes."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = layer(3, 8, stride=2)
        self.stages = nn.ModuleList([Stage(8, 16), Stage(16, 32), Stage(32, 48), Stage(48, 48)])
        self.merges = nn.ModuleList([layer(96, 48, 1), layer(80, 32, 1), layer(48, 16, 1)])
        fields = 4 + len(NAMES) + COEFFICIENTS
        self.heads = nn.ModuleList(
            nn.Sequential(layer(c, 32), nn.Conv2d(32, fields, 1)) for c in (32, 48, 48)
        )
        self.prototypes = nn.Sequential(layer(16, 16), nn.Conv2d(16, COEFFICIENTS, 1))
        for head in self.heads:
            nn.init.constant_(head[1].bias[4 : 4 + len(NAMES)], -4.0)

    def forward(self, x: Tensor, grid: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        down = [self.stem(x)]
        for stage in self.stages:
            down.append(stage(down[-1]))
        up = [down.pop()]
        for merge in self.merges:
            up.insert(0, merge(join(up[0], down.pop())))
        rows = torch.cat([head(level).flatten(2) for head, level in zip(self.heads, up[1:])], dim=2)
        reach, logits, coefficients = rows.split([4, len(NAMES), COEFFICIENTS], dim=1)
        before, after = (reach.sigmoid() * (6 * grid[2])).split(2, dim=1)
        boxes = torch.cat([grid[:2] - before, grid[:2] + after], dim=1)
        return boxes, logits, coefficients, self.prototypes(up[0])


class Exported(nn.Module):
    """The network with its outputs laid out like those of a YOLOv8 segmentation export."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.grid = network, anchor_grid(EXPORT_HEIGHT, EXPORT_WIDTH)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        boxes, logits, coefficients, prototypes = self.network(x, self.grid)
        low, high = boxes.split(2, dim=1)
        return torch.cat(
            [(low + high) / 2, high - low, logits.sigmoid(), coefficients], dim=1
        ), prototypes


def assign(scene: Scene, grid: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Pairs each object with the anchors around its centre, at the level for its size."""
    low, high = scene.boxes[:, :2], scene.boxes[:, 2:]
    strides = np.take(STRIDES, np.searchsorted(LEVEL_SIDES, (high - low).max(axis=1)))[:, None]
    distances = np.abs((low + high)[..., None] / 2 - grid[:2].numpy()).max(axis=1)
    objects, anchors = np.nonzero((grid[2].numpy() == strides) & (distances <= 1.1 * strides))
    return objects, anchors


def mask_loss(logits: Tensor, masks: Tensor, boxes: Tensor) -> Tensor:
    centres = torch.arange(2, TRAINING_SIDE, 4)
    inside = (centres > boxes[:, :2, None] - 4) & (centres < boxes[:, 2:, None] + 4)
    weights = inside[:, 1, :, None] & inside[:, 0, None, :]
    errors = functional.binary_cross_entropy_with_logits(logits, masks, reduction="none")
    return ((errors * weights).sum((1, 2)) / weights.sum((1, 2))).sum()


def loss_of(network: Network, scenes: list[Scene], grid: Tensor) -> Tensor:
    images = torch.from_numpy(np.stack([scene.rgb for scene in scenes])).permute(0, 3, 1, 2) / 255
    boxes, logits, coefficients, prototypes = network(images, grid)
    wanted, total = torch.zeros_like(logits), torch.zeros(())
    for i, (scene, found, weights, basis) in enumerate(
        zip(scenes, boxes, coefficients, prototypes)
    ):
        objects, anchors = assign(scene, grid)
        truth = torch.tensor(scene.boxes[objects], dtype=torch.float32)
        misfit = generalized_box_iou_loss(found[:, anchors].T, truth)
        # A score that tells how good the box is lets suppression keep the best one.
        wanted[i, scene.classes[objects], anchors] = (1 - misfit.detach()).clamp(0.1)
        masks = functional.avg_pool2d(torch.from_numpy(scene.masks).float(), 4)[objects]
        drawn = torch.einsum("ca,cyx->ayx", weights[:, anchors], basis)
        total = total + 3 * misfit.sum() + 2 * mask_loss(drawn, masks, truth)
    total = total + functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")
    return total / (wanted > 0).sum()


def train() -> Network:
    torch.manual_seed(0)
    random, grid = np.random.default_rng(0), anchor_grid(TRAINING_SIDE, TRAINING_SIDE)
    network = Network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 1e-2, total_steps=STEPS, pct_start=0.1
    )
    for step in range(STEPS):
        loss = loss_of(network, [random_scene(random, TRAINING_SIDE) for _ in range(BATCH)], grid)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 200 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    return network.eval()


def export(network: Network, path: str) -> None:
    example = torch.zeros(1, 3, EXPORT_HEIGHT, EXPORT_WIDTH)
    names = {"input_names": ["images"], "output_names": ["output0", "output1"]}
    torch.onnx.export(
        Exported(network).eval(), (example,), path, opset_version=17, dynamo=False, **names
    )
    model = onnx.load(path)
    metadata = {
        "description": "Tiercel's demo model, trained on generated scenes; YOLOv8 output layout",
        "license": "Apache-2.0",
        "task": "segment",
        "stride": STRIDES[-1],
        "imgsz": [EXPORT_HEIGHT, EXPORT_WIDTH],
        "names": dict(enumerate(NAMES)),
    }
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)


if __name__ == "__main__":
    torch.set_num_threads(1)
    export(train(), sys.argv[1])

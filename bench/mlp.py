"""Writes the 512-256-256-1 MLP, with random weights, that batcher_rows times: mlp.py OUT.onnx"""

import sys
from itertools import pairwise

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTHS = [512, 256, 256, 1]


def make_mlp() -> onnx.ModelProto:
    random = np.random.default_rng(1)
    nodes, constants = [], []
    for i, (inputs, outputs) in enumerate(pairwise(WIDTHS)):
        for name, shape in ((f"w{i}", (outputs, inputs)), (f"b{i}", (outputs,))):
            values = random.normal(0, inputs**-0.5, shape).astype(np.float32)
            constants.append(numpy_helper.from_array(values, name))
        nodes.append(helper.make_node("Gemm", [f"x{i}", f"w{i}", f"b{i}"], [f"y{i}"], transB=1))
        nodes.append(helper.make_node("Relu" if outputs > 1 else "Tanh", [f"y{i}"], [f"x{i + 1}"]))
    state = helper.make_tensor_value_info("x0", TensorProto.FLOAT, ["rows", WIDTHS[0]])
    score = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, ["rows", 1])
    graph = helper.make_graph(nodes, "mlp", [state], [score], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


if __name__ == "__main__":
    onnx.save(make_mlp(), sys.argv[1])

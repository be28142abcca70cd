"""A Network as an ONNX graph from raw pixels to calibrated scores and labels."""

import itertools
import json
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from digitlab.interop import check_activations
from digitlab.model.activations import LEAK
from digitlab.model.layers import Conv
from digitlab.model.network import Network
from digitlab.model.preparation import FLAT, moment_weights

OPSET, IR_VERSION = 17, 8  # the oldest that have all we need, so that older runtimes load it
ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "relu": ("Relu", {}),
    "leaky_relu": ("LeakyRelu", {"alpha": LEAK}),
    "sigmoid": ("Sigmoid", {}),
    "tanh": ("Tanh", {}),
    "softmax": ("Softmax", {}),
}


class Graph:
    """Collects nodes. An input is the name of an earlier result, or a constant."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = []
        self.names = (f"v{number}" for number in itertools.count())

    def __call__(self, kind: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        given = [x if isinstance(x, str) else self._constant(np.asarray(x)) for x in inputs]
        self.nodes.append(helper.make_node(kind, given, [name or next(self.names)], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, value: np.ndarray) -> str:
        kind = {"f": np.float32, "i": np.int64, "U": object}[value.dtype.kind]
        self.constants.append(numpy_helper.from_array(value.astype(kind), next(self.names)))
        return self.constants[-1].name


def to_onnx(network: Network) -> ModelProto:
    check_activations(network, ACTIVATIONS, "ONNX")
    op, style, (low, high) = Graph(), network.style, network.preparation.input_range
    if (preparation := network.preparation).mean_photo:
        centred = op("Sub", "pixels", op("ReduceMean", "pixels", axes=[1]))
        variance = op("ReduceMean", op("Mul", centred, centred), axes=[1])
        standardised = op("Div", centred, op("Sqrt", op("Add", variance, FLAT)))
        values = op("Mul", op("Sub", standardised, preparation.mean_row), preparation.photo_gain)
    else:
        values = op("Div", op("Sub", "pixels", float(style.paper)), float(style.ink - style.paper))
    values = op("Transpose", op("Reshape", values, [-1, *style.full_shape]), perm=[0, 3, 1, 2])
    if network.preparation.deskew:
        values = _straighten(op, values, style.shape)
    values, is_image = op("Add", op("Mul", values, float(high - low)), float(low)), True
    for layer in network.layers:
        if isinstance(layer, Conv):
            filters = layer.weights.transpose(3, 2, 0, 1)
            values = op("Conv", values, filters, layer.bias, pads=[layer.padding] * 4)
            values = op("MaxPool", values, kernel_shape=[2, 2], strides=[2, 2])
        else:
            if is_image:  # ONNX has the channels first, and our weights have them last
                values, is_image = op("Flatten", op("Transpose", values, perm=[0, 2, 3, 1])), False
            values = op("Gemm", values, layer.weights, layer.bias)
        if layer is not network.layers[-1]:
            kind, attributes = ACTIVATIONS[str(layer.activation)]
            values = op(kind, values, **attributes)
        elif layer.activation == "sigmoid":  # its logarithm, which a softmax's sums are already
            values = op("Neg", op("Softplus", op("Neg", values)))
    op("Softmax", op("Div", values, float(network.temperature)), name="scores")
    op("Gather", network.classes, op("ArgMax", values, axis=1, keepdims=0), name="label")

    describe, are_words = helper.make_tensor_value_info, isinstance(network.classes[0], str)
    inputs = [describe("pixels", TensorProto.FLOAT, ["N", style.size])]
    outputs = [
        describe("scores", TensorProto.FLOAT, ["N", len(network.classes)]),
        describe("label", TensorProto.STRING if are_words else TensorProto.INT64, ["N"]),
    ]
    graph = helper.make_graph(op.nodes, "digitlab", inputs, outputs, op.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    model.ir_version, model.producer_name = IR_VERSION, "digitlab"
    facts: dict[str, Any] = {"classes": network.classes, "image_shape": style.full_shape}
    facts["pixel_range"] = min(style.paper, style.ink), max(style.paper, style.ink)
    if not preparation.mean_photo:
        facts["paper_and_ink"] = style.paper, style.ink
    helper.set_model_props(model, {name: json.dumps(value) for name, value in facts.items()})
    return model


def _straighten(op: Graph, images: str, shape: tuple[int, int]) -> str:
    """`preparation.straighten`, as one GridSample."""
    weights = moment_weights(shape)
    sums = op("MatMul", op("Flatten", op("Relu", images)), weights)
    mass, *moments = (op("Gather", sums, [i], axis=1) for i in range(5))
    y, x, yy, yx = (op("Div", each, op("Max", mass, 1e-6)) for each in moments)
    variance = op("Max", op("Sub", yy, op("Mul", y, y)), 1e-2)
    lean = op("Div", op("Sub", yx, op("Mul", y, x)), variance)
    down, across = weights[:, 1], weights[:, 2]  # each pixel's place, from the middle
    places = op("Add", op("Add", x, across), op("Mul", lean, down)), op("Add", y, down)
    grid = op("Concat", *(op("Reshape", each, [-1, *shape, 1]) for each in places), axis=3)
    return op("GridSample", images, op("Mul", grid, [2 / shape[1], 2 / shape[0]]))

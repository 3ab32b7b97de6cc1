"""Builds an ONNX graph node by node. ONNX Runtime runs each alone, which gives its shape and its right values."""

import numpy as np
import onnx
import onnxruntime


class Sketch:
    def __init__(self, shape, seed=0, opset=20):
        self.random, self.opset = np.random.default_rng(seed), opset
        self.values = {"x": self.normal(*shape)}
        self.nodes, self.constants = [], {}

    def normal(self, *shape, scale=1):
        return np.asarray(self.random.normal(size=shape) * scale, np.float32)

    def shape(self, name):
        return self.values[name].shape

    def _name(self, operand):
        """A list is of integers, and a number is a float."""
        if isinstance(operand, str):
            return operand
        name = f"constant{len(self.constants)}"
        kind = np.int64 if isinstance(operand, list) else None if hasattr(operand, "dtype") else np.float32
        self.constants[name] = np.asarray(operand, kind)
        return name

    def __call__(self, op, *operands, outputs=1, **attributes):
        names = [f"{op}{len(self.nodes)}_{at}" for at in range(outputs)]
        node = onnx.helper.make_node(op, list(map(self._name, operands)), names, **attributes)
        given = {name: self.values[name] for name in node.input if name in self.values}
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        model = self._model([node], given, names).SerializeToString()
        self.values.update(
            zip(names, onnxruntime.InferenceSession(model, options).run(None, given), strict=True)
        )
        self.nodes.append(node)
        return names[0] if outputs == 1 else names

    def conv(self, x, outputs, size=(3, 3), group=1, **attributes):
        channels = self.shape(x)[1] // group
        weights = self.normal(outputs, channels, *size, scale=(channels * np.prod(size)) ** -0.5)
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [size[0] // 2, size[1] // 2] * 2)
        return self("Conv", x, weights, self.normal(outputs), group=group, **attributes)

    def _model(self, nodes, inputs, outputs, free=()):
        declared = [
            onnx.helper.make_tensor_value_info(
                name,
                onnx.helper.np_dtype_to_tensor_dtype(array.dtype),
                [None if axis in free else length for axis, length in enumerate(array.shape)],
            )
            for name, array in inputs.items()
        ]
        read = {name for node in nodes for name in node.input}
        weights = [
            onnx.numpy_helper.from_array(self.constants[name], name)
            for name in self.constants
            if name in read
        ]
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = onnx.helper.make_graph(nodes, "sketch", declared, results, weights)
        return onnx.helper.make_model(
            graph, opset_imports=[onnx.helper.make_opsetid("", self.opset)], ir_version=10
        )

    def save(self, path, outputs, free=()):
        """free: the input's axes that may have any length."""
        model = self._model(self.nodes, {"x": self.values["x"]}, outputs, free)
        for value in model.graph.output:
            element = onnx.helper.np_dtype_to_tensor_dtype(self.values[value.name].dtype)
            value.type.CopyFrom(
                onnx.helper.make_tensor_type_proto(element, [None] * self.values[value.name].ndim)
            )
        onnx.save(model, path)
        return path

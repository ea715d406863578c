"""The ONNX export, in float64. A recurrent model scans a whole record in one run."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tautnet import __version__
from tautnet.data.writing import FilePath, atomic_output
from tautnet.equations.graph import Node, Rules, interpret
from tautnet.errors import import_extra
from tautnet.export.description import Description, describe
from tautnet.export.recurrent import Step

# The oldest versions with every operator in float64, so that older runtimes open the file.
_OPSET, _IR = 17, 8
_DIRECT = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "tanh": "Tanh",
    "relu": "Relu",
    "softmax": "Softmax",
}


@dataclass
class _Builder:
    """One ONNX graph. A value is a tensor's name, and a vector lies along its last axis."""

    onnx: Any
    serial: Iterator[int] = field(default_factory=count)
    nodes: list[Any] = field(default_factory=list)
    tensors: dict[tuple[object, ...], Any] = field(default_factory=dict)

    def inner(self) -> "_Builder":
        """A graph to nest in this one. The two share no tensor's name."""
        return _Builder(self.onnx, self.serial)

    def emit(self, operator: str, *inputs: str, results: int = 1, **attributes: Any) -> str:
        """Add a node, and return its first result."""
        outputs = [f"{operator.lower()}{next(self.serial)}" for _ in range(results)]
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, outputs, **attributes))
        return outputs[0]

    def tensor(self, values: ArrayLike, name: str = "") -> str:
        """Add a constant. Unrolled calls share their weights."""
        array = np.asarray(values)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self.tensors:
            name = f"{name or 'constant'}_{next(self.serial)}"
            self.tensors[key] = self.onnx.numpy_helper.from_array(array, name)
        return str(self.tensors[key].name)

    def port(self, name: str, *shape: int | str) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self.onnx.TensorProto.DOUBLE, shape)

    def graph(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        tensors = list(self.tensors.values())
        return self.onnx.helper.make_graph(self.nodes, name, inputs, outputs, tensors)

    def rules(self) -> Rules:
        emit, tensor, double = self.emit, self.tensor, self.onnx.TensorProto.DOUBLE
        return {
            **dict.fromkeys(_DIRECT, lambda node, *inputs: emit(_DIRECT[node.operation], *inputs)),
            "constant": self._constant,
            "equal": lambda _, a, b: emit("Cast", emit("Equal", a, b), to=double),
            "fill": lambda _, a, b: emit("Where", emit("Equal", a, a), a, b),
            "product": lambda node, a: emit("MatMul", a, tensor(node.data[1].T, node.data[0])),
            "take": lambda node, a: emit("Gather", a, tensor(node.data), axis=-1),
            "join": lambda _, *parts: emit("Concat", *parts, axis=-1),
            "middle": self._middle,
        }

    def _constant(self, node: Node) -> str:
        return self.tensor(node.data, node.name)

    def _middle(self, node: Node, *members: str) -> str:
        first_axis = self.tensor([0])
        rows = (self.emit("Unsqueeze", member, first_axis) for member in members)
        values = self.emit("Concat", *rows, axis=0)
        for side in (0, 1):
            kept = self.tensor([len(members) - (side + 1) * node.data])
            values = self.emit("TopK", values, kept, results=2, axis=0, largest=side)
        return self.emit("ReduceMean", values, axes=[0], keepdims=0)


def to_onnx(model: Any, path: FilePath) -> None:
    """Write an ONNX file that maps ``u`` (rows, inputs) to ``y`` (rows, outputs), in float64.

    A recurrent model runs over the rows from its stored initial state, or from the optional
    input ``x``. Its second output, ``x_next``, is the ``x`` that continues the run.

    Args:
        model: Any model, or a fitted estimator.
        path: The file to write.
    """
    onnx, description = import_extra("onnx", "export"), describe(model)
    builder, step = _Builder(onnx), description.step
    inputs = [builder.port("u", "rows", len(description.inputs))]
    outputs = [builder.port("y", "rows", len(description.outputs))]
    if step:
        inputs.append(_scan(builder, description, step))
        outputs.append(builder.port("x_next", len(step.initial)))
    else:
        y = interpret(description.function, ["u"], builder.rules())
        builder.nodes.append(onnx.helper.make_node("Identity", y, ["y"]))
    proto = onnx.helper.make_model(
        builder.graph("tautnet", inputs, outputs),
        ir_version=_IR,
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
        producer_name="tautnet",
        producer_version=__version__,
        doc_string="\n".join([*description.notes, *description.legend("{}[:, {}]", 0)]),
    )
    onnx.helper.set_model_props(proto, _metadata(description))
    with atomic_output(path) as scratch:
        scratch.write_bytes(proto.SerializeToString())


def _scan(builder: _Builder, description: Description, step: Step) -> Any:
    """Add the loop over the samples, and return the port of its optional initial state."""
    helper, states = builder.onnx.helper, len(step.initial)
    given, stored, body = builder.inner(), builder.inner(), builder.inner()
    from_x = given.emit("OptionalGetElement", "x")
    from_file = stored.emit("Identity", stored.tensor(step.initial, "initial_state"))
    start = builder.emit(
        "If",
        builder.emit("OptionalHasElement", "x"),
        then_branch=given.graph("given", [], [given.port(from_x, states)]),
        else_branch=stored.graph("stored", [], [stored.port(from_file, states)]),
    )
    x, y = interpret(description.function, ["state", "sample"], body.rules())
    sample = body.graph(
        "step",
        [body.port("state", states), body.port("sample", len(description.inputs))],
        [body.port(x, states), body.port(y, len(description.outputs))],
    )
    builder.nodes.append(
        helper.make_node("Scan", [start, "u"], ["x_next", "y"], body=sample, num_scan_inputs=1)
    )
    return helper.make_value_info(
        "x", helper.make_optional_type_proto(given.port("x", states).type)
    )


def _metadata(description: Description) -> dict[str, str]:
    fields: dict[str, Any] = {
        "inputs": [asdict(variable) for variable in description.inputs],
        "outputs": [asdict(variable) for variable in description.outputs],
    }
    if step := description.step:
        fields |= {"step": step.interval, "initial_state": step.initial.tolist()}
    return {key: json.dumps(value) for key, value in fields.items()}

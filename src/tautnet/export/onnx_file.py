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
from tautnet.models.step import Step

# The oldest versions with every operator in float64, so that older runtimes open the file.
_OPSET, _IR = 17, 8
_DIRECT = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    **{name: name.title() for name in ("tanh", "sqrt", "exp", "log", "sin")},
    "relu": "Relu",
    "softmax": "Softmax",
}


@dataclass
class _Builder:
    """One ONNX graph. A value is a tensor's name, and a vector lies along its last axis.

    Where the graph takes many rows at once, ``rows`` holds their number.
    """

    onnx: Any
    serial: Iterator[int] = field(default_factory=count)
    nodes: list[Any] = field(default_factory=list)
    tensors: dict[tuple[object, ...], Any] = field(default_factory=dict)
    rows: str = ""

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

    def columns(self, sizes: dict[str, int]) -> list[Any]:
        return [self.port(name, "rows", size) for name, size in sizes.items()]

    def graph(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        tensors = list(self.tensors.values())
        return self.onnx.helper.make_graph(self.nodes, name, inputs, outputs, tensors)

    def rules(self) -> Rules:
        emit, tensor, double = self.emit, self.tensor, self.onnx.TensorProto.DOUBLE
        return {
            **dict.fromkeys(_DIRECT, lambda node, *inputs: emit(_DIRECT[node.operation], *inputs)),
            "constant": self._constant,
            "equal": lambda _, a, b: emit("Cast", emit("Equal", a, b), to=double),
            "less": lambda _, a, b: emit("Cast", emit("Less", a, b), to=double),
            "where": lambda _, test, a, b: emit("Where", emit("Equal", test, tensor(0.0)), b, a),
            # Older runtimes have a sine in float64, but no cosine.
            "cos": lambda _, a: emit("Sin", emit("Add", a, tensor(np.pi / 2))),
            "fill": lambda _, a, b: emit("Where", emit("Equal", a, a), a, b),
            "product": lambda node, a: emit("MatMul", a, tensor(node.data[1].T, node.data[0])),
            "take": lambda node, a: emit("Gather", a, tensor(node.data), axis=-1),
            "join": lambda node, *parts: emit(
                "Concat", *map(self.each_row, node.operands, parts), axis=-1
            ),
            "matmul": self._matmul,
        }

    def each_row(self, node: Node, value: str) -> str:
        """The value for every row, though it be made of constants alone."""
        if not self.rows:
            return value
        shape = self.emit("Concat", self.rows, self.tensor([node.size]), axis=0)
        return self.emit("Expand", value, shape)

    def _constant(self, node: Node) -> str:
        return self.tensor(node.data.ravel(), node.name)

    def _matmul(self, node: Node, left: str, right: str) -> str:
        rows, inner, columns = node.data
        a = self.emit("Reshape", left, self.tensor([-1, rows, inner]))
        b = self.emit("Reshape", right, self.tensor([-1, inner, columns]))
        flat = self.tensor([-1, node.size] if self.rows else [node.size])
        return self.emit("Reshape", self.emit("MatMul", a, b), flat)


def to_onnx(
    model: Any, path: FilePath, *, observer: bool = False, std: bool = False, interval: bool = False
) -> None:
    """Write an ONNX file that maps ``u`` (rows, inputs) to ``y`` (rows, outputs), in float64.

    A recurrent model runs over the rows from its stored initial state, or from the optional
    input ``x``. Its second output, ``x_next``, is the ``x`` that continues the run.

    Args:
        model: Any model, or a fitted estimator.
        path: The file to write.
        observer: Write ``observer.step`` instead, from ``u``, ``y`` and an optional ``z`` to
            ``predicted`` and ``z_next``.
        std: Give a table model's standard deviation as a second output, ``std``.
        interval: Give the observer's 95% interval as two more outputs, ``low`` and ``high``.
    """
    onnx = import_extra("onnx", "export")
    builder, description = (
        _Builder(onnx),
        describe(model, observer=observer, std=std, interval=interval),
    )
    inputs, outputs = (
        _scan(builder, description, description.step)
        if description.step
        else _all_rows(builder, description)
    )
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


def _all_rows(builder: _Builder, description: Description) -> tuple[list[Any], list[Any]]:
    """Add a table model, and return the ports of its inputs and outputs."""
    function, builder.rows = description.function, builder.emit("Shape", "u", end=1)
    values = interpret(function, ["u"], builder.rules())
    for name, node, value in zip(description.results, function.results, values, strict=True):
        whole = builder.each_row(node, value)
        builder.nodes.append(builder.onnx.helper.make_node("Identity", [whole], [name]))
    return builder.columns(description.arguments), builder.columns(description.results)


def _scan(builder: _Builder, description: Description, step: Step) -> tuple[list[Any], list[Any]]:
    """Add the loop over the samples, and return the ports."""
    helper, (state, states) = builder.onnx.helper, next(iter(description.arguments.items()))
    signals = {name: size for name, size in description.arguments.items() if name != state}
    following, *outputs = description.results
    given, stored, body = builder.inner(), builder.inner(), builder.inner()
    from_user = given.emit("OptionalGetElement", state)
    from_file = stored.emit("Identity", stored.tensor(step.initial, "initial_state"))
    start = builder.emit(
        "If",
        builder.emit("OptionalHasElement", state),
        then_branch=given.graph("given", [], [given.port(from_user, states)]),
        else_branch=stored.graph("stored", [], [stored.port(from_file, states)]),
    )
    ports = [body.port(f"{name}_now", size) for name, size in description.arguments.items()]
    values = interpret(description.function, [port.name for port in ports], body.rules())
    ends = [body.emit("Identity", value) for value in values]
    sample = body.graph("step", ports, list(map(body.port, ends, description.results.values())))
    builder.nodes.append(
        helper.make_node(
            "Scan",
            [start, *signals],
            [following, *outputs],
            body=sample,
            num_scan_inputs=len(signals),
        )
    )
    optional = helper.make_optional_type_proto(builder.port(state, states).type)
    first, *ends = (builder.port(name, "rows", len(description.outputs)) for name in outputs)
    return (
        [*builder.columns(signals), helper.make_value_info(state, optional)],
        [first, builder.port(following, states), *ends],
    )


def _metadata(description: Description) -> dict[str, str]:
    fields: dict[str, Any] = {
        "inputs": [asdict(variable) for variable in description.inputs],
        "outputs": [asdict(variable) for variable in description.outputs],
    }
    if step := description.step:
        fields |= {"step": step.interval, "initial_state": step.initial.tolist()}
    return {key: json.dumps(value) for key, value in fields.items()}

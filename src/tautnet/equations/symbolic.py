"""The graph in CasADi's expressions."""

from typing import Any

from tautnet.equations.graph import Node, Rules


def rules(casadi: Any, weights: Any = None) -> Rules:
    """The rules, given the CasADi module and, for a graph that is not bound, its weights."""

    def dense(node: Node, vector: Any) -> Any:
        _, matrix, bias = node.data
        product = casadi.reshape(weights[matrix.T.ravel().tolist()], *matrix.shape) @ vector
        return product if bias is None else product + weights[bias.tolist()]

    def matmul(node: Node, left: Any, right: Any) -> Any:
        """CasADi reshapes by columns, so it sees each matrix transposed."""
        rows, inner, columns = node.data
        product = casadi.reshape(right, columns, inner) @ casadi.reshape(left, inner, rows)
        return casadi.vec(product)

    def choose(*operands: Any) -> Any:
        size = max(one.numel() for one in operands)
        return casadi.if_else(*(casadi.repmat(one, size // one.numel()) for one in operands))

    def softmax(_: Node, scores: Any) -> Any:
        powers = casadi.exp(scores - casadi.mmax(scores))
        return powers / casadi.sum1(powers)

    return {
        "constant": lambda node: casadi.DM(node.data.ravel()),
        "add": lambda _, a, b: a + b,
        "subtract": lambda _, a, b: a - b,
        "multiply": lambda _, a, b: a * b,
        "divide": lambda _, a, b: a / b,
        "equal": lambda _, a, b: casadi.eq(a, b),
        # CasADi would simplify a == a, the usual test for NaN, to true.
        "fill": lambda _, a, b: choose(casadi.logic_or(casadi.lt(a, 1), casadi.lt(0, a)), a, b),
        "less": lambda _, a, b: casadi.lt(a, b),
        "where": lambda _, condition, a, b: choose(condition, a, b),
        **dict.fromkeys(
            ("power", "tanh", "sqrt", "exp", "log", "sin", "cos"),
            lambda node, *operands: getattr(casadi, node.operation)(*operands),
        ),
        "weights": lambda node: weights[node.data.tolist()],
        "dense": dense,
        "relu": lambda _, a: casadi.fmax(a, 0.0),
        "softmax": softmax,
        "product": lambda node, a: casadi.mtimes(casadi.DM(node.data[1]), a),
        "matmul": matmul,
        "take": lambda node, a: a[node.data.tolist(), 0],
        "join": lambda _, *parts: casadi.vertcat(*parts),
    }

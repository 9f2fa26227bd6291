"""Turn SigLIP's published float weights into integer graphs, with no calibration data.

A few channels of a transformer's tokens are far larger than the rest, and would use up the range of
a byte. So the tokens are kept in a randomly rotated basis, where all channels are alike (Ashkboos
et al., "QuaRot", 2024). The rotation folds into the weights, and costs nothing when they run.
"""

from collections.abc import Callable, Collection, Iterator
from functools import cache

import numpy as np

from stepseg.lifelog.networks.graph import Graph

WIDTH, HEADS, LAYERS = 768, 12, 12
HEAD_WIDTH = WIDTH // HEADS
_FACTOR_SIZES = (24, 32)
_FIRST_IMAGE_LAYER = "vision_model.encoder.layers.0"
# In the image tower's last layers, a photo leaves most neurons silent in every token.
# Leaving those out changes the embedding by less than rounding does.
_FIRST_SPARSE_LAYER, _SILENT = 8, 0.3
_FIRST_RANK = 448  # The first tokens, positions included, span fewer directions than this.
_SIZE_POWER = 0.85  # A token merged from n patches draws n to this power times the attention.

Weights = Callable[[str], np.ndarray]
Affine = tuple[np.ndarray, np.ndarray]  # x @ first + second


@cache
def _factor(size: int) -> np.ndarray:
    """Orthogonal, and maps the vector of ones to itself: layer normalisation commutes with it."""
    bases = np.random.default_rng(0).normal(size=(2, size, size))
    bases[:, :, 0] = 1
    first, second = np.linalg.qr(bases).Q
    return (first @ second.T).astype(np.float32)


@cache
def _rotation() -> np.ndarray:
    """A Kronecker product: where it cannot fold into weights, two small products apply it."""
    return np.kron(*map(_factor, _FACTOR_SIZES))


def _rotate(graph: Graph, x: str, back: bool = False) -> str:
    left, right = (_factor(size).T if back else _factor(size) for size in _FACTOR_SIZES)
    blocks = graph.op("MatMul", graph.op("Reshape", x, [-1, *_FACTOR_SIZES]), right)
    return graph.op("Reshape", graph.op("MatMul", left.T, blocks), [-1, WIDTH])


def _layer(weights: Weights, name: str) -> Affine:
    bias = weights(f"{name}.bias")
    return weights(f"{name}.weight").reshape(len(bias), -1).T, bias


def _reading(weights: Weights, norm: str, layer: Affine) -> Affine:
    """``layer`` for rotated tokens, with the gain and shift of the normalisation before it."""
    matrix, bias = layer
    gain, shift = weights(f"{norm}.weight"), weights(f"{norm}.bias")
    return _rotation().T @ (gain[:, None] * matrix), shift @ matrix + bias


def _writing(layer: Affine) -> Affine:
    return layer[0] @ _rotation(), layer[1] @ _rotation()


def _normalise(graph: Graph, x: str) -> str:
    return graph.op("LayerNormalization", x, np.ones(WIDTH), epsilon=1e-6)


def _gelu(graph: Graph, x: str) -> str:
    return graph.op("Gelu", x, approximate="tanh")


def _attention(
    graph: Graph,
    weights: Weights,
    name: str,
    x: str,
    bias: str | None = None,
    last: bool = False,
    narrow: tuple[str, np.ndarray] | None = None,
) -> tuple[str, str]:
    """The new tokens, or the ``last`` alone, and the attention; ``bias`` adds to its logits.

    ``narrow`` is the normalised tokens in fewer columns, and the matrix that would widen them.
    """
    normal = narrow[0] if narrow else _normalise(graph, x)

    def by_head(part: str, tokens: str, order: list[int], scale: float = 1.0) -> str:
        layer = _layer(weights, f"{name}.self_attn.{part}_proj")
        matrix, shift = _reading(weights, f"{name}.layer_norm1", layer)
        matrix = narrow[1] @ matrix if narrow else matrix
        # The first layer's values would cause over half of all the rounding error.
        linear = graph.linear if narrow and part == "v" else graph.integer_linear
        heads = graph.op(
            "Reshape", linear(tokens, matrix * scale, shift * scale), [-1, HEADS, HEAD_WIDTH]
        )
        return graph.op("Transpose", heads, perm=order)

    x, asking = (graph.op("Gather", rows, [-1]) if last else rows for rows in (x, normal))
    queries = by_head("q", asking, [1, 0, 2], HEAD_WIDTH**-0.5)
    logits = graph.op("MatMul", queries, by_head("k", normal, [1, 2, 0]))
    attention = graph.op("Softmax", graph.op("Add", logits, bias) if bias else logits)
    mixed = graph.op("MatMul", attention, by_head("v", normal, [1, 0, 2]))
    mixed = graph.op("Reshape", graph.op("Transpose", mixed, perm=[1, 0, 2]), [-1, WIDTH])
    update = graph.integer_linear(mixed, *_writing(_layer(weights, f"{name}.self_attn.out_proj")))
    return graph.op("Add", x, update), attention


def _perceptron(graph: Graph, weights: Weights, name: str, x: str, sparse: bool = False) -> str:
    norm, layer = f"{name}.layer_norm2", _layer(weights, f"{name}.mlp.fc1")
    normal = _normalise(graph, x)
    if name == _FIRST_IMAGE_LAYER:
        # This layer's gains are so uneven that, folded in, they would triple the rounding error.
        scaled = graph.op("Mul", _rotate(graph, normal, back=True), weights(f"{norm}.weight"))
        hidden = graph.integer_linear(graph.op("Add", scaled, weights(f"{norm}.bias")), *layer)
    else:
        hidden = graph.integer_linear(normal, *_reading(weights, norm, layer))
    hidden, awake = _without_silent(graph, hidden) if sparse else (hidden, None)
    last = _writing(_layer(weights, f"{name}.mlp.fc2"))
    return graph.op("Add", x, graph.integer_linear_by_row(_gelu(graph, hidden), *last, awake))


def _without_silent(graph: Graph, hidden: str) -> tuple[str, str]:
    """The columns in which some token is over `_SILENT`, at least one; and their numbers."""
    by_neuron = graph.op("Transpose", hidden)  # Rows are gathered far faster than columns.
    peaks = graph.op("ReduceMax", by_neuron, [1], keepdims=0)
    least = graph.op("Min", graph.op("ReduceMax", peaks), _SILENT)
    awake = graph.op("Reshape", graph.op("NonZero", graph.op("GreaterOrEqual", peaks, least)), [-1])
    return graph.op("Transpose", graph.op("Gather", by_neuron, awake)), awake


def _pool(graph: Graph, weights: Weights, x: str) -> str:
    """Attention from one learned probe. The probe is fixed, so it folds into the keys' matrix."""
    head, norm = "vision_model.head", "vision_model.post_layernorm"
    to_query, to_key, to_value = zip(
        np.split(weights(f"{head}.attention.in_proj_weight").T, 3, axis=1),
        np.split(weights(f"{head}.attention.in_proj_bias"), 3),
        strict=True,
    )
    query = (weights(f"{head}.probe").ravel() @ to_query[0] + to_query[1]) * HEAD_WIDTH**-0.5
    scoring = (_reading(weights, norm, to_key)[0] * query).reshape(WIDTH, HEADS, -1).sum(axis=2)
    matrix, bias = _reading(weights, norm, to_value)
    normal = _normalise(graph, x)
    logits = graph.op("Transpose", graph.op("MatMul", normal, scoring))
    attention = graph.op("Softmax", graph.op("Add", logits, graph.op("Log", "sizes")))
    mixed = graph.op("Reshape", graph.op("MatMul", attention, normal), [HEADS, 1, WIDTH])
    mixed = graph.op("MatMul", mixed, matrix.reshape(WIDTH, HEADS, -1).transpose(1, 0, 2))
    mixed = graph.op("Add", graph.op("Reshape", mixed, [1, WIDTH]), bias)
    x = graph.linear(mixed, *_layer(weights, f"{head}.attention.out_proj"))
    gain, shift = weights(f"{head}.layernorm.weight"), weights(f"{head}.layernorm.bias")
    hidden = graph.op("LayerNormalization", x, gain, shift, epsilon=1e-6)
    hidden = _gelu(graph, graph.integer_linear(hidden, *_layer(weights, f"{head}.mlp.fc1")))
    return graph.op("Add", x, graph.integer_linear(hidden, *_layer(weights, f"{head}.mlp.fc2")))


def _patch_tokens(graph: Graph, weights: Weights) -> tuple[str, tuple[str, np.ndarray]]:
    """The first tokens, less their means, which every layer ignores; and their narrow form."""
    matrix, shift = _layer(weights, "vision_model.embeddings.patch_embedding")
    shift = shift + weights("vision_model.embeddings.position_embedding.weight")
    matrix, shift = (part - part.mean(axis=1, keepdims=True) for part in _writing((matrix, shift)))
    directions = np.linalg.eigh(matrix.T @ matrix + shift.T @ shift).eigenvectors
    basis = directions[:, -_FIRST_RANK:] @ _factor(_FIRST_RANK)
    narrow = graph.linear("tokens", matrix @ basis, shift @ basis)
    normal = graph.op("LpNormalization", narrow)
    return graph.op("MatMul", narrow, basis.T), (normal, basis.T * WIDTH**0.5)


def image_stages(weights: Weights, cuts: Collection[int]) -> Iterator[bytes]:
    """The image tower, cut after the attention of the layers in ``cuts`` so that tokens can merge.

    A stage takes tokens, and how many patches each stands for; the first takes patches of pixels.
    It gives tokens, and the attention that each received in its layers; the last gives the vector.
    """
    graph, received, bias = Graph(), [], None
    inputs = {"tokens": 2, "sizes": 1}
    x, narrow = _patch_tokens(graph, weights)
    for layer in range(LAYERS):
        name = f"vision_model.encoder.layers.{layer}"
        x, attention = _attention(graph, weights, name, x, bias, narrow=None if layer else narrow)
        if layer <= max(cuts):
            received.append(graph.op("ReduceSum", attention, [0], keepdims=0))
        if layer in cuts:
            total = graph.op("MatMul", "sizes", graph.op("Sum", *received))
            yield graph.serialise(inputs, [x, total])
            graph, received, x = Graph(), [], "tokens"
            bias = graph.op("Mul", graph.op("Log", "sizes"), _SIZE_POWER)
        x = _perceptron(graph, weights, name, x, sparse=layer >= _FIRST_SPARSE_LAYER)
    yield graph.serialise(inputs, [_pool(graph, weights, x)])


def text_tower(weights: Weights) -> bytes:
    """From a sentence's token embeddings, with their positions added, to its embedding."""
    graph = Graph()
    x = _rotate(graph, "tokens")
    for layer in range(LAYERS):
        name = f"text_model.encoder.layers.{layer}"
        x, _ = _attention(graph, weights, name, x, last=layer == LAYERS - 1)
        x = _perceptron(graph, weights, name, x)
    head = _reading(weights, "text_model.final_layer_norm", _layer(weights, "text_model.head"))
    return graph.serialise({"tokens": 2}, [graph.linear(_normalise(graph, x), *head)])

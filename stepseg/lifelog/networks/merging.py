"""Merge an image's tokens that say the same thing (after Bolya et al., "Token Merging", 2023)."""

import numpy as np
from jaxtyping import Float
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

# In every photo, SigLIP gives the tokens of these patches other work: 1, 13 and 55 soak up
# attention, and the rest sum up the whole picture.
REGISTERS = [1, 13, 28, 41, 55, 153, 167, 183]


def first_attention(patches: int) -> Float[np.ndarray, " patches"]:
    """What counts as received before the first layer: so much that the registers stay whole."""
    attention = np.zeros(patches, np.float32)
    attention[REGISTERS] = 1e8
    return attention


def merge_tokens(
    tokens: Float[np.ndarray, "tokens width"],
    sizes: Float[np.ndarray, " tokens"],
    attention: Float[np.ndarray, " tokens"],
    keep: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``keep`` weighted means of tokens, with the sums of their sizes and their attention.

    Ward's clustering weighs each token by the attention that it received, so the sky and the walls
    merge first, and the subject last.
    """
    weight = attention**1.5 / sizes**0.25 + 1e-12
    products = tokens @ tokens.T
    means = products.mean(axis=0)
    products -= means + (means[:, None] - means.mean())  # About the photo's mean token.
    squares = products.diagonal().clip(min=0)
    cost = (squares + squares[:, None] - 2 * products) / (1 / weight + 1 / weight[:, None])
    tree = linkage(np.sqrt(squareform(cost, checks=False).clip(min=0)), "ward")
    members = _members(tree, keep)
    shares = members * np.sqrt(sizes * weight)
    shares /= shares.sum(axis=1, keepdims=True)
    # A mean is shorter than its members, and the later layers would take it for a fainter thing.
    lengths = np.sqrt((shares @ products * shares).sum(axis=1).clip(min=1e-12))
    stretch = (shares @ np.sqrt(squares) / lengths)[:, None]
    shares = stretch * shares + (1 - stretch) / len(tokens)
    return shares @ tokens, members @ sizes, members @ attention


def _members(tree: np.ndarray, keep: int) -> Float[np.ndarray, "groups tokens"]:
    """Who is in each group when ``keep`` are left. SciPy's `fcluster` is several times slower."""
    count = len(tree) + 1
    pairs, parent = tree[: count - keep, :2].astype(int), np.arange(2 * count - keep)
    parent[pairs] = parent[count:, None]
    for _ in range(count.bit_length()):
        parent = parent[parent]
    return (parent[:count] == np.unique(parent)[:, None]).astype(np.float32)

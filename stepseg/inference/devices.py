"""Distribute chains and shards of recordings over devices, with JAX's own sharding.

A value that differs between devices is held as one global array, with a block for each device along
its leading axis. `map_over_devices` runs a function on every block, and the function sees nothing
of other devices unless it calls `sum_over_shards`.
"""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from stepseg._utils.jit import jit_compile

Devices = Literal["one", "local", "all"]
T = TypeVar("T")

RECORDINGS, CHAINS = "recordings", "chains"
_BLOCKS = PartitionSpec((RECORDINGS, CHAINS))


def make_mesh(devices: Devices, n_chains: int, *, split_recordings: bool = True) -> Mesh:
    """Devices go to chains first, since they never communicate. Each process holds all of them."""
    local = jax.local_devices()[: 1 if devices == "one" else None]
    n_groups = math.gcd(n_chains, len(local))
    chosen = sorted(jax.devices(), key=lambda d: d.process_index) if devices == "all" else local
    grid = np.reshape(np.array(chosen), (-1, n_groups))
    return Mesh(grid[: None if split_recordings else 1], (RECORDINGS, CHAINS))


def get_local_shards(mesh: Mesh) -> list[int]:
    """The indices of this process's shards of recordings."""
    return [shard for shard, row in enumerate(mesh.devices) if row[0] in mesh.local_devices]


def to_global_arrays(values: Sequence[T], mesh: Mesh) -> T:
    """From a value for each of this process's devices, shard by shard, to global arrays."""
    sharding = NamedSharding(mesh, _BLOCKS)

    def stack(*leaves: Any) -> jax.Array:
        blocks = jax.device_put([np.asarray(leaf)[None] for leaf in leaves], mesh.local_devices)
        shape = (mesh.size, *blocks[0].shape[1:])
        return jax.make_array_from_single_device_arrays(shape, sharding, blocks)

    return jax.tree.map(stack, *values)


def to_local_array(array: jax.Array, mesh: Mesh) -> np.ndarray:
    """This process's blocks, as ``shards × groups of chains × ...``."""
    blocks = sorted(array.addressable_shards, key=lambda block: block.index[0].start or 0)
    stacked = np.concatenate([block.data for block in blocks])
    return stacked.reshape(len(blocks) // mesh.shape[CHAINS], mesh.shape[CHAINS], *array.shape[1:])


@jit_compile("function", "mesh", "static")
def map_over_devices(function: Callable[..., Any], mesh: Mesh, static: Any, *blocks: Any) -> Any:
    """``function(static, *blocks)``, with each device's own blocks in and out."""

    def apply_locally(*local: Any) -> Any:
        result = function(static, *jax.tree.map(lambda x: x[0], local))
        return jax.tree.map(lambda x: x[None], result)

    mapped = jax.shard_map(
        apply_locally, mesh=mesh, in_specs=_BLOCKS, out_specs=_BLOCKS, check_vma=False
    )
    return mapped(*blocks)


def sum_over_shards(statistics: T) -> T:
    """The sum over all shards of recordings."""
    return jax.lax.psum(statistics, RECORDINGS)


def max_over_processes(sizes: Sequence[int], mesh: Mesh) -> list[int]:
    """The elementwise maximum over the mesh's processes."""
    if not mesh.is_multi_process:
        return list(sizes)
    return np.max(multihost_utils.process_allgather(np.array(sizes)), axis=0).tolist()


def broadcast_arrays(arrays: Mapping[str, Any], mesh: Mesh) -> dict[str, np.ndarray]:
    """The first process's ``arrays``, on every process. Their shapes need not be known."""
    message = io.BytesIO()
    np.savez(message, allow_pickle=False, **arrays)
    (size,) = max_over_processes([message.getbuffer().nbytes], mesh)
    padded = np.frombuffer(message.getvalue().ljust(size, b"\0"), np.uint8)
    received = multihost_utils.broadcast_one_to_all(padded).astype(np.uint8)
    return dict(np.load(io.BytesIO(received.tobytes())))

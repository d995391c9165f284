"""Factorise once for each set of sensors that is present, however often sensors come and go."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from wr_jax._internal.backend import block_size, map_blocks, take

GROUP_BLOCK = 32  # frames at a time where groups may be small
LEAST_POINTS = 16  # a frame costs at least this much, however little is returned for it


@jax.custom_batching.custom_vmap
def _all(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """Under vmap, one flag for the whole batch, so that a `cond` on it stays a branch."""
    return flag


_all.def_vmap(lambda size, batched, flag: (_all(flag.all()), False))


def _same(groups: Any, row: Any) -> Bool[Array, "time"]:
    parts = [(part == part[row][None]).reshape(len(part), -1).all(1) for part in jax.tree.leaves(groups)]
    return jnp.stack(parts).all(0)


def by_group(
    prepare: Callable[[Any, Any], Any],
    apply: Callable[[Any, Any, Any], Any],
    block: int,
    shared: Any,
    groups: Any,
    frames: Any,
    always: int = 0,
) -> Any:
    """`apply(shared, prepare(shared, group), frames)`, where each frame has its own group.

    Frames that are all of one group take a faster path. Going `always` in blocks of so many spares compiling that too.
    """
    count = len(jax.tree.leaves(groups)[0])
    prepare, apply = jax.jit(prepare), jax.jit(apply)  # traced once, though several branches call them

    def alone(shared: Any, group: Any, frame: Any) -> Any:
        return take(apply(shared, prepare(shared, group), take(frame, None)), 0)

    result = jax.eval_shape(alone, shared, take(groups, 0), take(frames, 0))
    points = max(jax.tree.leaves(result)[0].size // 2, LEAST_POINTS)
    block = max(1, block_size(block) // points)

    def one_group(shared: Any, groups: Any, frames: Any) -> Any:
        plan = prepare(shared, take(groups, 0))
        return map_blocks(lambda some: apply(shared, plan, some), frames, block)

    @jax.custom_jvp
    def many_groups(shared: Any, groups: Any, frames: Any) -> Any:
        size = min(count, block, always or GROUP_BLOCK)

        def next_group(carry: Any) -> Any:
            waiting, out = carry
            members = _same(groups, waiting.argmax())
            plan = prepare(shared, take(groups, waiting.argmax()))
            rows = jnp.nonzero(members, size=count + -count % size, fill_value=count)[0].reshape(-1, size)

            def next_block(i: Any, out: Any) -> Any:
                some = apply(shared, plan, take(frames, rows[i]))
                return jax.tree.map(lambda whole, part: whole.at[rows[i]].set(part, mode="drop"), out, some)

            return waiting & ~members, jax.lax.fori_loop(0, -(-members.sum() // size), next_block, out)

        empty = jax.tree.map(lambda x: jnp.zeros((count, *x.shape), x.dtype), result)
        return jax.lax.while_loop(lambda carry: carry[0].any(), next_group, (jnp.ones(count, bool), empty))[1]

    def frame_by_frame(shared: Any, groups: Any, frames: Any) -> Any:
        return jax.lax.map(jax.checkpoint(lambda one: alone(shared, *one)), (groups, frames))

    # A while loop has no reverse-mode derivative, so gradients take the slower road to the same values.
    many_groups.defjvp(lambda primals, tangents: jax.jvp(frame_by_frame, primals, tangents))
    if count == 1:
        return one_group(shared, groups, frames)
    if always:
        return many_groups(shared, groups, frames)
    return jax.lax.cond(_all(_same(groups, 0).all()), one_group, many_groups, shared, groups, frames)

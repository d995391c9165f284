"""Several hosts on one study: they share out its jobs, and meet in its workdir."""

from typing import NamedTuple

import jax
import jax.extend

from wr_jax.errors import InputError, gist


class Host(NamedTuple):
    number: int = 0
    of: int = 1


def join(coordinator: str | None, hosts: int, number: int | None) -> Host:
    """Wait until every host has started, then work apart.

    Jobs exchange no arrays, and while hosts are joined orbax makes each save wait for all of them.
    """
    try:
        jax.distributed.initialize(coordinator, hosts, number)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"cannot join {hosts} hosts at {coordinator}: {gist(error)}") from error
    host = Host(jax.process_index(), jax.process_count())
    jax.extend.backend.clear_backends()
    jax.distributed.shutdown()
    return host

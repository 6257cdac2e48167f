"""Every point that many chains ask for, through `rs.Search`."""

import jax
import jax.numpy as jnp
import numpy as np

import rsjax as rs


def track(space, method, fun, steps, chains=1, **options):
    """Points of shape (chains, steps, batch, ...), and which count. `fun(x, step)` is the value."""
    search = rs.Search(space, method, **options)

    def one_step(state, step):
        x, state = search.ask(state)
        values = jax.vmap(fun, (0, None))(x, step).astype(float)
        return search.tell(state, values), (x, search.active(state))

    def one_chain(seed):
        return jax.lax.scan(one_step, search.init(seed), jnp.arange(steps))[1]

    return jax.tree.map(np.asarray, jax.jit(jax.vmap(one_chain))(jnp.arange(chains)))


def evaluated(*arguments, **options):
    """The points that count, in order: (chains, evaluations, ...). All chains need as many."""
    points, active = track(*arguments, **options)
    return jax.tree.map(lambda x: x[active].reshape(len(x), -1, *x.shape[3:]), points)


def constant(x, step):
    return jnp.zeros(())

"""The stationary distributions of small chains, by removing one state at a time.

Removing state k from a chain leaves the chain as it is seen in the other states alone:

    flow[i, j] += flow[i, k] * flow[k, j] / leaving[k],      leaving[k] = sum over j != k of flow[k, j]

Nothing is subtracted, so even a very sticky chain keeps its precision (Grassmann, Taksar and Heyman, 1985).
The state that is left most readily goes first. Then no quotient exceeds 1, and the last state is recurrent.
"""

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import brief_kernel


@brief_kernel
def remove_states(
    sources: Array, targets: Array, moves: Array, flows: Array, orders: Array, distributions: Array
) -> bool:
    """Find the (R, S) stationary distributions of R chains. Return False if one has no single such.

    The edges (E,) are those of one graph of R S states. `flows` (R, S, S) comes as zeros. With `orders`
    (R, S), it takes away what `relative_values` needs: for each state, its flows from and to those that
    outlast it, with `leaving` on the diagonal; and the order of removal, last first.
    """
    size = flows.shape[1]
    for edge in range(len(moves)):
        flows[sources[edge] // size, sources[edge] % size, targets[edge] % size] = moves[edge]
    for chain in range(len(flows)):
        flow, order, odds = flows[chain], orders[chain], distributions[chain]
        for k in range(size):
            order[k] = k
        for last in range(len(order) - 1, 0, -1):
            readiest = 0
            for place in range(last + 1):
                i = order[place]
                flow[i, i] = leaving = 0.0
                for j in order[: last + 1]:
                    leaving += flow[i, j]
                flow[i, i] = leaving
                if leaving > flow[order[readiest], order[readiest]]:
                    readiest = place
            order[readiest], order[last] = order[last], order[readiest]
            k = order[last]
            if not flow[k, k] > 0:
                return False
            for i in order[:last]:
                share = flow[i, k] / flow[k, k]
                for j in order[:last]:
                    flow[i, j] += share * flow[k, j]

        odds[order[0]] = total = 1.0
        for place in range(1, len(order)):
            k = order[place]
            odds[k] = 0.0
            for i in order[:place]:
                odds[k] += odds[i] * (flow[i, k] / flow[k, k])
            total += odds[k]
        for k in range(len(order)):
            odds[k] /= total
    return True


@brief_kernel
def relative_values(flows: Array, orders: Array, rewards: Array) -> None:
    """Turn (R, S) rewards for each row in a state into the total to come from each state, up to a constant.

    The rewards must have a mean of zero under the stationary distribution.
    """
    for chain in range(len(flows)):
        flow, order, value = flows[chain], orders[chain], rewards[chain]
        for last in range(len(order) - 1, 0, -1):
            k = order[last]
            for i in order[:last]:
                value[i] += flow[i, k] / flow[k, k] * value[k]
        value[order[0]] = 0.0
        for place in range(1, len(order)):
            k = order[place]
            for j in order[:place]:
                value[k] += flow[k, j] * value[j]
            value[k] /= flow[k, k]


@brief_kernel
def first_row_rewards(start: Array, start_counts: Array, rewards: Array) -> None:
    """Fill `rewards` (R, S): the derivative of `start_counts @ log(start)` by `start`, less its mean."""
    for chain in range(len(start)):
        total = 0.0
        for count in start_counts[chain]:
            total += count
        for k in range(start.shape[1]):
            rewards[chain, k] = (
                start_counts[chain, k] / start[chain, k] if start[chain, k] > 0 else 0.0
            ) - total


@brief_kernel
def edge_gradient(
    sources: Array, targets: Array, moves: Array, start: Array, values: Array, usual: Array, gradient: Array
) -> None:
    """Fill `gradient` (E,) with how much more each edge gains in value than its source's moves do on average.

    It is weighted by the source's probability in `start`. `usual` is zeros, one for each state.
    """
    for edge in range(len(moves)):
        gradient[edge] = values[targets[edge]] - values[sources[edge]]
        usual[sources[edge]] += moves[edge] * gradient[edge]
    for edge in range(len(moves)):
        gradient[edge] = start[sources[edge]] * (gradient[edge] - usual[sources[edge]])


@brief_kernel
def add_pseudo_counts(
    sources: Array, moves: Array, gradient: Array, damping: float, counts: Array, imagined: Array
) -> None:
    """Do what `LongRun.pseudo_counts` describes, in place. `imagined` comes as zeros."""
    for edge in range(len(moves)):
        if moves[edge] > 0:
            counts[edge] += moves[edge] * gradient[edge]
            wanted = damping * abs(gradient[edge]) - 2 * min(counts[edge] / moves[edge], 0.0)
            imagined[sources[edge]] = max(imagined[sources[edge]], wanted)
    for edge in range(len(moves)):
        counts[edge] = max(counts[edge] + imagined[sources[edge]] * moves[edge], 0.0)

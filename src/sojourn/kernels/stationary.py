"""The stationary distributions of small chains, by removing one state at a time.

Removing state k from a chain leaves the chain as it is seen in the other states alone:

    flow[i, j] += flow[i, k] * flow[k, j] / leaving[k],      leaving[k] = sum over j != k of flow[k, j]

Nothing is subtracted, so even a very sticky chain keeps its precision (Grassmann, Taksar and Heyman, 1985).
The state that is left most readily goes first. Then no quotient exceeds 1, and the last state is recurrent.
"""

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import brief_kernel


@brief_kernel
def remove_states(flows: Array, orders: Array, distributions: Array) -> bool:
    """Find the (R, S) stationary distributions of R chains. Return False if one has no single such.

    `flows` (R, S, S) brings the transition matrices, and `orders` (R, S) any order of the states. They take
    away what `relative_values` needs: the order of removal, last first; and for each state, its flows from
    and to those that outlast it, with `leaving` on the diagonal.
    """
    for chain in range(len(flows)):
        flow, order, odds = flows[chain], orders[chain], distributions[chain]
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

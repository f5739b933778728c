"""Decides when each node runs.

A statistic of the batch that the rows then read, as in BatchNorm, is a barrier. The rows are
visited in one *pass* before it and in another pass after it. Within a pass, sequences get a forward
*sweep* over time and then a backward one. So a node's *phase* is `2 * pass + backward`. A uniform
node runs before the pass of its phase.
"""

from collections.abc import Sequence

from runner.engine.graph import Carry, Node
from runner.engine.refusal import UnsupportedError

Phases = dict[Node, int]


def schedule(nodes: Sequence[Node], carries: Sequence[Carry]) -> Phases:
    """Returns each node's phase, as late as possible so that little is saved between passes."""
    starts = {carry.node: int(carry.column is None) for carry in carries}
    for _ in range(2):  # a carry starts in the phase in which it can be updated
        earliest = _earliest(nodes, starts)
        starts = {
            c.node: max(starts[c.node], earliest[c.update] | (starts[c.node] & 1)) for c in carries
        }
    for carry in carries:
        if earliest[carry.update] > earliest[carry.node]:
            location = next(node.location for node in nodes if node.is_sum)
            raise UnsupportedError(f"a statistic of the batch{location} feeds a recurrent state")

    # What only the results need can wait for the pass that does the bulk of the work.
    needed_by_rows: set[Node] = set()
    for node in reversed(nodes):
        if node.on_rows or node in needed_by_rows:
            needed_by_rows.update(node.parents)
    bulk = max((earliest[node] & ~1 for node in nodes if node.kind == "outer"), default=0)
    ends = [node for node in nodes if node.on_rows and node not in needed_by_rows]
    phases = _earliest(nodes, starts | {node: bulk | (earliest[node] & 1) for node in ends})
    for carry in carries:
        phases[carry.update] = (phases[carry.update] & ~1) | (starts[carry.node] & 1)

    while True:
        _delay(nodes, phases)
        late = [carry for carry in carries if phases[carry.update] != phases[carry.node]]
        if not late:
            return phases
        for carry in late:
            phases[carry.update] = phases[carry.node]


def _earliest(nodes: Sequence[Node], floors: Phases) -> Phases:
    phases: Phases = {}
    for node in nodes:
        after = ((phases[p] + 2) & ~1 if p.is_sum else phases[p] for p in node.parents)
        phases[node] = max([floors.get(node, 0), *after])
    return phases


def _delay(nodes: Sequence[Node], phases: Phases) -> None:
    """Moves each per-row node to the phase of its first reader."""
    first_read: Phases = {}
    for node in reversed(nodes):
        if node.on_rows and not node.is_sum and node in first_read:
            phases[node] = first_read[node]
        for parent in node.parents:
            first_read[parent] = min(first_read.get(parent, phases[node]), phases[node])

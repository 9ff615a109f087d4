"""Networks that are valid, but will not learn as their author hopes."""

from collections.abc import Iterator

from orchestrator.network.graph import Graph, Node, Parameter, needed_for
from orchestrator.network.layer import Judge, Loss

_LISTED = 5


def heads(graph: Graph) -> list[Node]:
    """The layers with parameters that no other such layer builds on."""
    learners = [node for node in graph.nodes if node.parameters]
    below = {node.key for node in needed_for((blob for node in learners for blob in node.inputs), graph.nodes)}
    return [node for node in learners if node.key not in below]


def listed(names: list[str]) -> str:
    rest = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(f"`{name}`" for name in names[:_LISTED]) + rest


def advice(graph: Graph, parameters: dict[str, Parameter], pretrained: bool, freeze: str | None) -> Iterator[str]:
    last = {node.key for node in heads(graph)}
    alike = [
        each.layer
        for name, each in parameters.items()
        if name.endswith("/weight") and each.trained and each.filler.type == "constant" and each.layer not in last
    ]
    if alike and not pretrained:
        yield (
            f"The weights of {listed(alike)} all start at one value (Caffe's default filler is constant 0), so the "
            "units stay alike and learn little or nothing. Give each a `weight_filler`, such as xavier."
        )
    if freeze and not pretrained:
        yield f"The layers up to `{freeze}` are frozen at random values, since `network.weights` gives none."
    kinds = {node.key: node.layer.type for node in graph.nodes}
    for node in graph.nodes:
        maker = node.inputs[0].maker
        if isinstance(node.layer, Loss) and maker and kinds[maker] == node.layer.squash:
            yield f"`{node.key}` applies a {kinds[maker]} itself, but reads `{maker}`: give it the scores."
    judged = (blob for node in graph.nodes if isinstance(node.layer, Judge) for blob in node.inputs)
    used = {
        node.key for node in needed_for([*judged, *(graph.blobs[name] for name in graph.loss_weights)], graph.nodes)
    }
    if graph.loss_weights and (idle := [node.key for node in graph.nodes if node.parameters and node.key not in used]):
        yield f"No loss depends on {listed(idle)}, so nothing is learned there. Check the `input` of later layers."

"""Lay out a directed graph in layers, causes above effects (Sugiyama's method, without the refinements)."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from proofglass.core.blocks import Edge, Graph, Node

MOST_NODES = 60
_LAYER, _GAP, _HEIGHT, _MARGIN = 92, 26, 40, 44

Point = tuple[float, float]
Slot = str | tuple[int, int]
"""A node's name, or the (edge, layer) of a gap kept for an edge that passes through."""


@dataclass(frozen=True)
class NodeBox:
    node: Node
    note: str
    x: float
    y: float
    width: float
    height: float = _HEIGHT

    def rim(self, towards: Point) -> Point:
        """Return where a line from the centre to that point leaves the box."""
        dx, dy = towards[0] - self.x, towards[1] - self.y
        reach = max(abs(dx) / (self.width / 2 + 3), abs(dy) / (self.height / 2 + 3)) or 1
        return self.x + dx / reach, self.y + dy / reach


@dataclass(frozen=True)
class Drawing:
    boxes: list[NodeBox]
    paths: list[tuple[Edge, str]]
    width: float
    height: float


def lay_out(graph: Graph) -> Drawing:
    """Place up to `MOST_NODES` nodes, those with a role first, and route the edges among them."""
    nodes = {node.name: node for node in sorted(graph.nodes, key=lambda n: n.role == "plain")[:MOST_NODES]}
    edges = [edge for edge in graph.edges if edge.source in nodes and edge.target in nodes]
    depths = _depths(list(nodes), [edge for edge in edges if not edge.bidirected])
    layers: list[list[Slot]] = [[] for _ in range(max(depths.values(), default=0) + 1)]
    for name in nodes:
        layers[depths[name]].append(name)
    routes: dict[int, list[Slot]] = {}
    for index, edge in enumerate(edges):
        if not edge.bidirected and depths[edge.source] < depths[edge.target]:
            between = range(depths[edge.source] + 1, depths[edge.target])
            routes[index] = [edge.source, *((index, depth) for depth in between), edge.target]
            for depth in between:
                layers[depth].append((index, depth))
    widths: dict[Slot, float] = defaultdict(float)
    for name, node in nodes.items():
        widths[name] = 28 + max(8 * len(name), 6 * len(_note(node)), 24)
    xs = _spread(layers, list(routes.values()), widths)
    left = min((x - widths[slot] / 2 for slot, x in xs.items()), default=0) - _MARGIN
    right = max((x + widths[slot] / 2 for slot, x in xs.items()), default=0) + _MARGIN
    at = {slot: (xs[slot] - left, _MARGIN + 20 + i * _LAYER) for i, row in enumerate(layers) for slot in row}
    boxes = {name: NodeBox(node, _note(node), *at[name], widths[name]) for name, node in nodes.items()}
    paths = []
    for index, edge in enumerate(edges):
        ends = boxes[edge.source], boxes[edge.target]
        route = routes.get(index)
        paths.append((edge, _descent(*ends, [at[slot] for slot in route[1:-1]]) if route else _arc(*ends)))
    return Drawing(list(boxes.values()), paths, right - left, 2 * _MARGIN + 20 + (len(layers) - 1) * _LAYER)


def _note(node: Node) -> str:
    """Spell out the roles that would otherwise differ by colour alone."""
    return node.note or (node.role if node.role in ("allowed", "forbidden", "hidden") else "")


def _depths(names: list[str], edges: list[Edge]) -> dict[str, int]:
    """Return each node's longest distance from a root, ignoring any edge that closes a cycle."""
    depths: dict[str, int] = {}

    def visit(name: str) -> int:
        if name not in depths:
            depths[name] = -1
            depths[name] = 1 + max((visit(edge.source) for edge in edges if edge.target == name), default=-1)
        return depths[name]

    for name in names:
        visit(name)
    # A root sits just above its nearest child, which keeps its edges short.
    for name in {edge.source for edge in edges} - {edge.target for edge in edges}:
        depths[name] = max(0, min(depths[edge.target] for edge in edges if edge.source == name) - 1)
    return depths


def _spread(
    layers: list[list[Slot]], routes: list[list[Slot]], widths: dict[Slot, float]
) -> dict[Slot, float]:
    """Sweep down and up, moving each slot towards its neighbours' mean and then pushing overlaps apart."""
    above: dict[Slot, list[Slot]] = defaultdict(list)
    below: dict[Slot, list[Slot]] = defaultdict(list)
    for upper, lower in (pair for route in routes for pair in pairwise(route)):
        above[lower].append(upper)
        below[upper].append(lower)
    xs = {slot: 100.0 * (i - len(layer) / 2) for layer in layers for i, slot in enumerate(layer)}
    for order, sides in [(layers, [above]), (layers[::-1], [below])] * 4 + [(layers, [above, below])] * 3:
        for layer in filter(None, order):
            wanted = {
                slot: fmean([xs[other] for side in sides for other in side[slot]] or [xs[slot]])
                for slot in layer
            }
            layer.sort(key=wanted.__getitem__)
            edge = -math.inf
            for slot in layer:
                xs[slot] = max(wanted[slot], edge + widths[slot] / 2)
                edge = xs[slot] + widths[slot] / 2 + _GAP
            drift = fmean(xs[slot] - wanted[slot] for slot in layer)
            for slot in layer:
                xs[slot] -= drift
    return xs


def _descent(source: NodeBox, target: NodeBox, gaps: list[Point]) -> str:
    """Run from the bottom of one box to the top of another, straight down through each gap between."""

    def port(box: NodeBox, towards: float, side: int) -> Point:
        offset = box.width * 0.38 * math.tanh((towards - box.x) / 160)
        return box.x + offset, box.y + side * (box.height / 2 + 1)

    start = port(source, gaps[0][0] if gaps else target.x, 1)
    end = port(target, gaps[-1][0] if gaps else source.x, -1)
    points = [start, *((x, y + side * _HEIGHT / 3) for x, y in gaps for side in (-1, 1)), end]
    path = f"M{_xy(start)}"
    for (x0, y0), (x1, y1) in pairwise(points):
        bend = (y1 - y0) / 2
        # The last stretch arrives at a slant, so that arrowheads on one box stay apart.
        slant = (x1 - x0) / 4 if (x1, y1) == end else 0
        path += f"C{_xy((x0, y0 + bend))} {_xy((x1 - slant, y1 - bend))} {_xy((x1, y1))}"
    return path


def _arc(source: NodeBox, target: NodeBox) -> str:
    """Bow to one side, for a bidirected edge or one that runs against the layers."""
    dx, dy = target.x - source.x, target.y - source.y
    bow = math.copysign(85 / (math.hypot(dx, dy) or 1), dx or dy)
    control = (source.x + dx / 2 + dy * bow, source.y + dy / 2 - dx * bow)
    return f"M{_xy(source.rim(control))}Q{_xy(control)} {_xy(target.rim(control))}"


def _xy(point: Point) -> str:
    return f"{point[0]:.1f},{point[1]:.1f}"

"""The way to the checker's code for trees, which is compiled and so is loaded only for a model that has some."""

from typing import TYPE_CHECKING

from proofglass.gam.checker.space import Space

if TYPE_CHECKING:
    from proofglass.gam.checker.tree_proofs import TreeView


def tree_view(space: Space) -> "TreeView | None":
    if space.model.trees is None:
        return None
    from proofglass.gam.checker.tree_proofs import TreeView

    return TreeView(space)

"""What the two kinds of network file have in common."""

from pathlib import Path
from typing import Any

import torch

from proofglass.core.inputs import Embedded, Named


class LoadedNetwork(torch.nn.Module):
    """A network that was read from a file as data. It can go to any device, and be written again."""

    _header: dict[str, Any]
    """Has `features`, the names of the inputs, and `undo`, the patch that reverts it, where the file does."""
    _path: Path | None
    suffix: str
    is_ours = True
    """Whether proofglass wrote the file, which `save_network` may then replace."""

    def to_bytes(self, **extra: object) -> bytes:
        """Return a file with the weights as they are now, and `extra` in its header."""
        raise NotImplementedError

    def as_inputs(self) -> dict[str, Embedded | Named]:
        """Return the copy that a run keeps."""
        return {"model": Embedded(self.suffix, self.to_bytes(), self._path)}

"""Everything after the edited layer, with each activation held to its piece, so that it is affine."""

import torch
from torch import Tensor

from proofglass.core.errors import InputError
from proofglass.models.devices import exact
from proofglass.repair.gradients.model.calling import outputs
from proofglass.repair.gradients.model.operations import Frozen, freeze, in_float64, is_affine
from proofglass.repair.gradients.model.tape import Arguments, Keywords, TapeStep, replay
from proofglass.repair.gradients.solve.layer import Layer, WeightWatch


class Tail:
    """The map from the layer's output to the model's outputs, at one batch of inputs."""

    def __init__(self, layer: Layer, batch: Tensor) -> None:
        with torch.no_grad(), WeightWatch(layer.weight) as watch:
            output = watch.slot(outputs(layer.model, batch.clone()))
        place = f'layer "{layer.name}"'
        if output is None or len(watch.calls) != 1 or len(watch.calls[0][1]) != len(batch):
            problem = "the outputs do not come from one call of it on the whole batch"
            raise InputError("the model", place, problem, "Choose another layer")
        received, result = watch.calls[0]
        self.layer, self.patches, self.start = layer, layer.patches(received), exact(result)
        recorded = watch.steps_to(output)
        self._steps, self._output = in_float64(recorded), output
        self._frozen: dict[tuple[int, ...], Frozen] = {}
        varying = {0, *(slot for step in recorded for slot in step.results)}
        affine = {step.results for step in recorded if is_affine(step, varying)}

        def hold(step: TapeStep, args: Arguments, kwargs: Keywords) -> object:
            if step.results not in affine:
                if (frozen := freeze(step.name, step.function, args, kwargs)) is None:
                    problem = f'"{step.name}" comes after it and is not piecewise linear'
                    mend = "Edit a later layer. If the model ends in a softmax or sigmoid, take that off"
                    raise InputError("the model", place, problem, mend)
                self._frozen[step.results] = frozen
            return step.function(*args, **kwargs)

        replay(self._steps, output, [self.start], hold)

    @property
    def has_pattern(self) -> bool:
        return bool(self._frozen)

    def __call__(self, result: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs, and the margins that stay positive for as long as the pattern holds."""
        margins = [result.new_zeros(len(result), 0)]

        def held(step: TapeStep, args: Arguments, kwargs: Keywords) -> object:
            if step.results not in self._frozen:
                return step.function(*args, **kwargs)
            value, margin = self._frozen[step.results](args[0])
            margins.append(margin.reshape(len(result), -1))
            return value

        return replay(self._steps, self._output, [result], held), torch.cat(margins, dim=1)

    @torch.enable_grad()
    def sensitivity(self, targets: Tensor) -> Tensor:
        """Return the derivative of each input's chosen output with respect to the layer's output."""
        result = self.start.clone().requires_grad_()
        chosen = self(result)[0].gather(1, targets[:, None].to(result.device))
        return self.layer.by_position(torch.autograd.grad(chosen.sum(), result)[0])

"""Training a top-k dictionary. After the encoder's one product, a step touches only the active features."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, linear, normalize

from proofglass.features.model.coders import Dictionary
from proofglass.models.activations_kernels import fast_products
from proofglass.models.devices import has_fast_bfloat16

_GROUP = 8
_REVIVE_EVERY = 100
_MOMENTS = ("exp_avg", "exp_avg_sq", "step")


def top_k(scores: Tensor, k: int) -> Tensor:
    """Return the columns of each row's `k` highest scores, looking only inside the `k` best groups."""
    rows, width = scores.shape
    groups = width // _GROUP
    if width % _GROUP or groups < 2 * k:
        return scores.topk(k, sorted=False).indices
    best = scores.view(rows, _GROUP, groups).amax(1).topk(k, sorted=False).indices
    candidates = (best[:, None] + groups * torch.arange(_GROUP, device=scores.device)[:, None]).flatten(1)
    return candidates.gather(1, scores.gather(1, candidates).topk(k, sorted=False).indices)


class Trainer:
    """Adam on the squared error of centred and scaled data, with directions of unit length."""

    def __init__(
        self, inputs: Tensor, targets: Tensor, *, width: int, k: int, steps: int, rate: float, seed: int
    ) -> None:
        """`inputs` and `targets` are a first sample. They are one tensor for an autoencoder."""
        self.k, self.steps, self.rate, self.done = k, steps, rate, 0
        self.transcodes = inputs is not targets
        self.input_mean, self.input_scale = _centre_and_scale(inputs)
        self.target_mean, self.target_scale = _centre_and_scale(targets)
        generator = torch.Generator().manual_seed(seed)
        # Starting from real vectors puts every feature where the data is, so that few are born dead.
        picks = torch.randperm(max(width, len(inputs)), generator=generator)[:width] % len(inputs)
        noise = torch.randn(width, inputs.shape[1], generator=generator).to(inputs.device)
        x, y = self._standardised(inputs[picks], targets[picks])
        self.weights = {
            "encoder": 0.3 * normalize(x + noise),
            "encoder_bias": x.new_zeros(width),
            "directions": normalize(y + noise),
            "bias": x.new_zeros(y.shape[1]),
        }
        self.fired = x.new_zeros(width, dtype=torch.long)
        self.optimiser = torch.optim.Adam(self.weights.values(), betas=(0.9, 0.99), fused=True)
        self.product_type = torch.bfloat16 if has_fast_bfloat16(x.device) else torch.float32

    def step(self, inputs: Tensor, targets: Tensor) -> float:
        """Learn from a batch, and return the share of its variance that was left unexplained."""
        x, y = self._standardised(inputs, targets)
        error = self.set_gradients(x, y)
        directions = self.weights["directions"]
        # Adam must not spend its step on a change of length that is undone straight after.
        if (gradient := directions.grad) is not None:
            gradient.addcmul_(directions, torch.linalg.vecdot(gradient, directions)[:, None], value=-1)
        warm_up, cool_down = (self.done + 1) / 10, (self.steps - self.done) / (0.3 * self.steps)
        self.optimiser.param_groups[0]["lr"] = self.rate * min(1, warm_up, cool_down)
        self.optimiser.step()
        directions.div_(directions.norm(dim=1, keepdim=True))
        self.done += 1
        if self.done % _REVIVE_EVERY == 0 and self.done < 0.7 * self.steps:
            self._revive(x, -error)
        return float(error.square().sum() / y.square().sum())

    def set_gradients(self, x: Tensor, y: Tensor) -> Tensor:
        """Store the gradients of half the summed squared error, and return the error."""
        encoder, encoder_bias, directions, bias = self.weights.values()
        with torch.no_grad(), fast_products():
            raw = linear(*(tensor.to(self.product_type) for tensor in (x, encoder, encoder_bias)))
        active = top_k(raw, self.k)
        with torch.enable_grad():
            values = raw.gather(1, active).float().relu_().requires_grad_()
            output = embedding_bag(active, directions, per_sample_weights=values, mode="sum")
            error = output.detach() + bias - y
            slopes = torch.autograd.grad(output, values, error)[0] * (values > 0)
        # Sorted by feature, each weight's gradient is one more weighted sum of rows.
        features, order = active.flatten().sort(stable=True)
        starts = torch.searchsorted(features, torch.arange(len(encoder), device=x.device))

        def per_feature(rows: Tensor, weights: Tensor) -> Tensor:
            ordered = weights.detach().flatten()[order]
            return embedding_bag(order // self.k, rows, starts, per_sample_weights=ordered, mode="sum")

        encoder.grad, directions.grad = per_feature(x, slopes), per_feature(error, values)
        encoder_bias.grad, bias.grad = per_feature(x.new_ones(len(x), 1), slopes)[:, 0], error.sum(0)
        self.fired += torch.bincount(active[values > 0], minlength=len(encoder))
        return error

    def dictionary(self) -> Dictionary:
        """Return the dictionary so far, with the centring and scaling folded into its weights."""
        encoder = self.weights["encoder"] * (self.target_scale / self.input_scale)
        return Dictionary(
            encoder=encoder,
            encoder_bias=self.weights["encoder_bias"] * self.target_scale - encoder @ self.input_mean,
            directions=self.weights["directions"].clone(),
            bias=self.weights["bias"] * self.target_scale + self.target_mean,
            reads="ff_in" if self.transcodes else "ff_out",
            k=self.k,
        )

    def state(self) -> dict[str, Tensor]:
        """Return all that `restore` needs to go on exactly as if nothing had happened."""
        state = {**self.weights, "fired": self.fired, "done": torch.tensor(self.done)}
        for name, weight in self.weights.items():
            state |= {f"{name}.{moment}": self.optimiser.state[weight][moment] for moment in _MOMENTS}
        return state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.done = int(state["done"])
        self.fired.copy_(state["fired"])
        for name, weight in self.weights.items():
            weight.copy_(state[name])
            self.optimiser.state[weight] = {
                m: state[f"{name}.{m}"].to(weight.device, copy=True) for m in _MOMENTS
            }

    def _standardised(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        x = (inputs.float() - self.input_mean).div_(self.input_scale)
        return x, (targets.float() - self.target_mean).div_(self.target_scale) if self.transcodes else x

    def _revive(self, x: Tensor, missed: Tensor) -> None:
        """Point the features that have stopped firing at the tokens that are reconstructed worst."""
        dead = (self.fired == 0).nonzero()[: len(x), 0]
        worst = missed.square().sum(1).topk(len(dead)).indices
        self.weights["directions"][dead] = normalize(missed[worst])
        self.weights["encoder"][dead] = 0.3 * normalize((x if self.transcodes else missed)[worst])
        self.weights["encoder_bias"][dead] = 0
        self.fired.zero_()


def _centre_and_scale(sample: Tensor) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(sample.float(), 0)
    return mean, variance.mean().sqrt().clamp(min=1e-12)

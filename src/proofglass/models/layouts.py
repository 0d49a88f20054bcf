"""Where each family of language models keeps its blocks and feed-forward layers."""

from dataclasses import dataclass, replace

from proofglass.core.errors import InputError


@dataclass(frozen=True, slots=True, kw_only=True)
class Layout:
    """Module names: `blocks` and `final_norm` within the base model, the others within a block."""

    blocks: str
    final_norm: str
    down: str
    """The projection whose input is the neurons, and whose weights are their value vectors."""
    feed_forward: str = "mlp"
    post_norm: str | None = None
    """An RMS norm between the feed-forward layer and the residual stream, with gain 1 + weight."""


_GATED = Layout(blocks="layers", final_norm="norm", down="mlp.down_proj")
_GATED_THEN_NORMED = replace(_GATED, post_norm="post_feedforward_layernorm")
LAYOUTS = {
    "gpt2": Layout(blocks="h", final_norm="ln_f", down="mlp.c_proj"),
    "gpt_neox": Layout(blocks="layers", final_norm="final_layer_norm", down="mlp.dense_4h_to_h"),
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3", "gemma"), _GATED),
    **dict.fromkeys(("gemma2", "gemma3_text"), _GATED_THEN_NORMED),
}
_BERT = Layout(blocks="encoder.layer", final_norm="", down="output.dense")
ENCODERS = {
    **dict.fromkeys(("bert", "roberta", "xlm-roberta"), _BERT),
    "distilbert": replace(_BERT, blocks="transformer.layer", down="ffn.lin2"),
}
"""Only their neurons and their blocks' outputs are read."""


def layout_of(name: str, model_type: str) -> Layout:
    """Return the layout of a known architecture. Guessing from module names could read the wrong tensor."""
    if model_type not in LAYOUTS:
        problem = f'the activations of a "{model_type}" model cannot be read'
        raise InputError(name, "", problem, f"Use one of these architectures: {', '.join(LAYOUTS)}")
    return LAYOUTS[model_type]

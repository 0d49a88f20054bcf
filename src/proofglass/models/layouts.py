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
    pre_norm: str = "post_attention_layernorm"
    """The norm between the residual stream and the feed-forward layer."""
    post_norm: str | None = None
    """An RMS norm between the feed-forward layer and the residual stream, with gain 1 + weight."""
    attention: str = "self_attn"
    projection: str = "self_attn.o_proj"
    """Its input is the outputs of the attention heads, side by side."""
    attention_norm: str | None = None
    """A norm between attention and the residual stream."""
    recurrent: bool = False
    """Whether some blocks carry a state from token to token, which no attention mask can hide."""


_GATED = Layout(blocks="layers", final_norm="norm", down="mlp.down_proj")
_GATED_THEN_NORMED = replace(
    _GATED,
    pre_norm="pre_feedforward_layernorm",
    post_norm="post_feedforward_layernorm",
    attention_norm="post_attention_layernorm",
)
LAYOUTS = {
    "gpt2": Layout(
        blocks="h",
        final_norm="ln_f",
        down="mlp.c_proj",
        pre_norm="ln_2",
        attention="attn",
        projection="attn.c_proj",
    ),
    "gpt_neox": Layout(
        blocks="layers",
        final_norm="final_layer_norm",
        down="mlp.dense_4h_to_h",
        attention="attention",
        projection="attention.dense",
    ),
    **dict.fromkeys(("llama", "mistral", "qwen2", "qwen3", "gemma"), _GATED),
    "qwen3_5_text": replace(_GATED, recurrent=True),
    **dict.fromkeys(("gemma2", "gemma3_text"), _GATED_THEN_NORMED),
    "gemma3": replace(_GATED_THEN_NORMED, blocks="language_model.layers", final_norm="language_model.norm"),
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

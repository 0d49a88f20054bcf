import pytest

torch = pytest.importorskip("torch")

import transformers  # noqa: E402

from proofglass.models.likelihood import Weigher, weighing  # noqa: E402
from proofglass.models.loading import LoadedModel  # noqa: E402
from proofglass.models.local import LocalModel  # noqa: E402
from tests.features import tiny  # noqa: E402

PAIRS = [("aan bel kix zum", "bel"), ("cor", "dan eel fix"), ("aan aan", "zum zum")]


def weighed(chat, pairs=PAIRS):
    replies = dict(Weigher(chat).complete([weighing(*pair) for pair in pairs]))
    return [replies[place] for place in range(len(pairs))]


def test_a_reply_s_weight_is_the_loss_that_transformers_gives_it_alone():
    chat = LocalModel(tiny.network("llama").loaded)
    for pair, reply in zip(PAIRS, weighed(chat), strict=True):
        ids, count = torch.tensor([chat.encode(weighing(*pair))]), len(pair[1].split())
        labels = ids.masked_fill(torch.arange(ids.shape[1]) < ids.shape[1] - count, -100)
        assert float(reply.text) == pytest.approx(
            -count * chat.loaded.model(ids, labels=labels).loss.item(), abs=1e-3
        )
    assert weighed(chat, [("aan " * 70, "bel")])[0].status == "error"


def test_an_encoder_and_decoder_weighs_replies_too():
    sizes = {"vocab_size": 140, "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    torch.manual_seed(0)
    model = transformers.T5ForConditionalGeneration(transformers.T5Config(**sizes, decoder_start_token_id=0))
    tokenizer = tiny.tokenizer()
    chat = LocalModel(LoadedModel(name="t5", model=model.eval().requires_grad_(False), tokenizer=tokenizer))
    for pair, reply in zip(PAIRS, weighed(chat), strict=True):
        prompt, labels = (torch.tensor([tokenizer.encode(text)]) for text in pair)
        assert float(reply.text) == pytest.approx(
            -labels.numel() * model(prompt, labels=labels).loss.item(), abs=1e-3
        )

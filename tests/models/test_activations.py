import shutil
from types import SimpleNamespace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from proofglass.core.errors import InputError  # noqa: E402
from proofglass.models import activations_stream as stream  # noqa: E402
from proofglass.models.activations import Site  # noqa: E402
from proofglass.models.activations_kernels import arrange_for_reading  # noqa: E402
from proofglass.models.layouts import LAYOUTS, layout_of  # noqa: E402
from proofglass.models.loading import weights_sha256  # noqa: E402
from tests.features import tiny  # noqa: E402

IDS = torch.randint(2, 100, (4, 12), generator=torch.Generator().manual_seed(0))
ROWS = [np.random.default_rng(n).integers(2, 100, 2 + n % 30).astype(np.int32) for n in range(90)]
HIDDEN, OUT = Site(1, "hidden"), Site(1, "ff_out")


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=2e-4, rtol=1e-4)


@pytest.fixture(scope="module", params=LAYOUTS)
def network(request):
    return tiny.network(request.param)


def test_hidden_states_are_those_of_transformers(network):
    close(network.read(IDS, [HIDDEN])[HIDDEN], network.model(IDS, output_hidden_states=True).hidden_states[2])


def test_nothing_after_the_last_site_runs(network):
    calls = []
    with network.blocks[2].register_forward_pre_hook(lambda *_: calls.append(1)):
        network.read(IDS, [OUT])
        assert calls == []
        network.model(IDS)
    assert calls == [1]


def test_resuming_from_a_layer_equals_editing_a_whole_pass(network):
    found = network.read(IDS, [HIDDEN, OUT])
    plain = network.model(IDS).logits
    with network.editing({OUT: torch.zeros_like}):
        edited = network.model(IDS).logits
    assert (edited - plain).abs().max() > 0.01
    close(network.logits_from(1, found[HIDDEN] - found[OUT], IDS > 0), edited.flatten(0, 1))
    close(network.model(IDS).logits, plain)


def test_endings_read_together_equal_endings_read_alone(network):
    alone = network.read(torch.tensor([[0, 5, 6, ending] for ending in (7, 8, 9)]), [OUT])[OUT][:, -1]
    close(network.read_endings([0, 5, 6], [7, 8, 9], [OUT])[OUT], alone)


def test_arranging_a_model_for_reading_changes_neither_its_hash_nor_its_results():
    plain, arranged = tiny.network(), tiny.network()
    arrange_for_reading(arranged.model)
    assert weights_sha256(arranged.model) == weights_sha256(plain.model)
    sites = [Site(1, "neurons"), HIDDEN]
    for ids in (IDS, IDS[:1]):
        close(arranged.read(ids, sites), plain.read(ids, sites))
    hidden = plain.read(IDS, [HIDDEN])[HIDDEN].requires_grad_()
    close(
        *(
            torch.autograd.grad(each.logits_from(1, hidden, IDS > 0).std(), hidden)
            for each in (arranged, plain)
        )
    )


def test_padding_changes_nothing_and_every_row_is_read_once():
    network, seen = tiny.network("llama"), []
    for batch in stream.scan(network, ROWS, [OUT], lambda batch: batch, "Reading"):
        seen += batch.rows.tolist()
        alone = network.read(torch.tensor(ROWS[batch.rows[-1]])[None].long(), [OUT])[OUT][0, 1:]
        close(batch.at[OUT][-1][batch.mask[-1]], alone)
    assert sorted(seen) == list(range(len(ROWS)))


def test_the_cache_holds_every_token_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "SHARD_TOKENS", 400)
    network = tiny.network()
    paths = stream.cache_activations(network, ROWS, [OUT], tmp_path)
    assert sum(len(stream.read_shard(path, OUT)) for path in paths) == sum(len(row) - 1 for row in ROWS)
    lost, kept = paths[1].read_bytes(), paths[0].stat().st_mtime_ns
    paths[1].unlink()
    stream.cache_activations(network, ROWS, [OUT], tmp_path)
    assert paths[1].read_bytes() == lost and paths[0].stat().st_mtime_ns == kept


def test_a_full_disk_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100))
    with pytest.raises(InputError, match="GB of disk"):
        stream.cache_activations(tiny.network(), ROWS, [OUT], tmp_path / "cache")
    assert not (tmp_path / "cache").exists()


def test_unknown_architectures_and_layers_are_named():
    with pytest.raises(InputError, match=r'"mamba" model.*gpt2'):
        layout_of("some/model", "mamba")
    with pytest.raises(InputError, match=r"no layer 3.*0 to 2"):
        tiny.network().read(IDS, [Site(3, "hidden")])

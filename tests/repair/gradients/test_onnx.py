"""Files that real exporters write, with ONNX Runtime as the oracle."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import ColumnTransformer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from torch import nn

import proofglass
from proofglass.repair import gradients as g
from proofglass.repair.gradients.model.stages import stages_of
from proofglass.repair.gradients.solve.enclosure import Enclosure
from tests.repair.gradients.helpers import mlp, proved, seeded
from tests.support import copy_run, edit_result

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")
skl2onnx = pytest.importorskip("skl2onnx")
pytestmark = pytest.mark.filterwarnings("ignore")

KERAS = Path(__file__).parent / "keras"
ROWS = np.random.default_rng(0).uniform(1, 2, (64, 3)).astype("float32")
BOX = g.Box(low=[1] * 3, high=[2] * 3)


def deployed(path, rows):
    """Run a file in ONNX Runtime, in batches of the size that it takes."""
    session = runtime.InferenceSession(str(path))
    ports = session.get_inputs()
    size = ports[0].shape[0] if isinstance(ports[0].shape[0], int) else len(rows)
    rows = np.asarray(rows, "float64" if "double" in ports[0].type else "float32")
    feeds = (
        dict(zip((p.name for p in ports), np.hsplit(part, len(ports)), strict=True))
        for part in np.split(rows, len(rows) // size)
    )
    return np.concatenate([session.run(None, feed)[0].reshape(size, -1) for feed in feeds])


def assert_read_exactly(path):
    network, wanted = g.load_network(path), deployed(path, ROWS)
    ours = network(torch.tensor(ROWS).to(next(network.parameters()))).detach().numpy()
    staged = Enclosure(stages_of(network, torch.tensor(ROWS))).at_points(ROWS.astype(float), np.ones(3), 0)[0]
    assert ours == pytest.approx(wanted, abs=1e-5) and staged == pytest.approx(wanted[:, 0], abs=1e-5)
    assert np.ptp(wanted) > 1e-3


class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.rand(3))
        self.first, self.norm, self.last = nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 1, bias=False)
        smooth = [
            nn.GELU(),
            nn.GELU("tanh"),
            nn.SiLU(),
            nn.Mish(),
            nn.Softplus(),
            nn.Softplus(2),
            nn.Softsign(),
        ]
        others = [nn.ELU(), nn.SELU(), nn.CELU(0.5), nn.LeakyReLU(), nn.ReLU6(), nn.PReLU(4), nn.Hardswish()]
        self.branches = nn.ModuleList([*smooth, *others, nn.LogSigmoid(), nn.Hardsigmoid(), nn.LayerNorm(4)])

    def forward(self, x):
        a, rest = x.split([1, 2], dim=1)
        x = torch.cat([a, rest[:, :1].log1p(), x[:, 2].log().unsqueeze(1)], 1).view(x.size(0), -1)
        x = torch.stack([x[..., 0] / x[:, 1], x[:, 1].sqrt(), x[:, 2] ** 2], -1)
        hidden = 3 * self.norm(self.first((x - self.mean) / 2))
        return self.last(torch.stack([each(hidden) for each in self.branches], 1).mean(1)).squeeze(-1) + 1


@pytest.mark.parametrize(
    "options",
    [
        {"dynamo": True, "dynamic_shapes": ({0: "batch"},)},
        {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}},
        {"dynamo": False, "opset_version": 13},
    ],
)
def test_what_pytorch_exports_is_read_exactly(options, tmp_path):
    torch.onnx.export(
        seeded(Everything), (torch.tensor(ROWS[:2]),), tmp_path / "net.onnx", verbose=False, **options
    )
    assert_read_exactly(tmp_path / "net.onnx")


@pytest.mark.parametrize("name", ["dense", "smooth", "gelu_tanh"])
def test_what_keras_exports_is_read_exactly(name):
    assert_read_exactly(KERAS / f"{name}.onnx")


def test_the_exact_gelu_of_keras_is_proved_and_written_for_any_runtime(tmp_path):
    weights = [each.detach() for each in g.load_network(KERAS / "gelu.onnx").parameters()]
    original = nn.functional.gelu(torch.tensor(ROWS) @ weights[0].T + weights[1]) @ weights[2].T + weights[3]
    g.save_network(g.load_network(KERAS / "gelu.onnx"), ROWS, tmp_path / "same.onnx")
    assert deployed(tmp_path / "same.onnx", ROWS) == pytest.approx(original.numpy(), abs=1e-5)
    assert_read_exactly(tmp_path / "same.onnx")
    rules = [g.Monotone(feature=0, over=BOX)]
    run = g.train(KERAS / "gelu.onnx", ROWS, ROWS[:, 0], rules, steps=200, against="bounds")
    assert proved(run) and proofglass.verify(run).ok
    assert (
        deployed(run.path("model.onnx"), ROWS) <= deployed(run.path("model.onnx"), ROWS.clip([2, 1, 1]))
    ).all()


def regressor(scaler, rows, path, activation="tanh"):
    network = MLPRegressor(hidden_layer_sizes=(6, 6), activation=activation, max_iter=20, random_state=0)
    pipeline = make_pipeline(scaler, network).fit(rows, ROWS @ [-1, 2, 1])
    onnx.save(skl2onnx.to_onnx(pipeline, rows[:1]), path)
    return path


@pytest.mark.parametrize(
    ("scaler", "rows", "activation"),
    [
        (StandardScaler(), ROWS, "relu"),
        (StandardScaler(), ROWS.astype(float), "tanh"),
        (MinMaxScaler(), ROWS, "logistic"),
        (ColumnTransformer([("some", StandardScaler(), [2, 0])], remainder="passthrough"), ROWS, "tanh"),
    ],
)
def test_what_skl2onnx_exports_is_read_exactly(scaler, rows, activation, tmp_path):
    assert_read_exactly(regressor(scaler, rows, tmp_path / "net.onnx", activation))


def test_a_file_with_an_input_for_each_column_finds_them_by_name(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["heat", "load", "age"])
    scaler = ColumnTransformer([("some", StandardScaler(), ["age", "heat"])], remainder="passthrough")
    assert_read_exactly(path := regressor(scaler, frame, tmp_path / "net.onnx"))
    run = g.edit(path, frame[["age", "load", "heat"]], [g.Bounds(feature="heat", low=1)])
    moved = deployed(run.path("model.onnx"), ROWS + 0.01 * np.eye(3)[0]) - deployed(
        run.path("model.onnx"), ROWS
    )
    assert moved.min() > 0.0098 and proofglass.verify(run).ok


def largest_fall(path):
    lines = np.repeat(ROWS, 50, axis=0)
    lines[:, 0] = np.tile(np.linspace(1, 2, 50), len(ROWS))
    return -np.diff(deployed(path, lines).reshape(-1, 50)).min()


def test_a_file_is_refuted_trained_and_then_proved_as_it_is_deployed(cli, tmp_path):
    base = regressor(StandardScaler(), ROWS, tmp_path / "net.onnx")
    pd.DataFrame(ROWS, columns=list("abc")).assign(y=ROWS.sum(1)).to_csv(tmp_path / "rows.csv", index=False)
    (spec := tmp_path / "spec.toml").write_text(
        'model = "net.onnx"\ninputs = "rows.csv"\nfeatures = ["a", "b", "c"]\ntarget = "y"\n'
        '[train]\nsteps = 50\nagainst = "bounds"\n[[constraints]]\nkind = "monotone"\nfeature = "a"\nover = "data"\n'
    )

    def run(name, *words):
        done = cli("repair", *words, "--out", tmp_path / name)
        assert done.status == 0 and cli("verify", tmp_path / name).status == 0, done.err
        return proofglass.load(tmp_path / name)

    before = run("before", "gradients-check", spec)
    start, end = deployed(base, before.table("counterexamples")[["from", "to"]].to_numpy().T)
    assert proved(before, False) and end < start
    assert before.claim("file").value == hashlib.sha256(base.read_bytes()).hexdigest()
    file = run("repair", "gradients", spec).path("model.onnx")
    after = run("after", "gradients-check", spec, "--model", file)
    assert (
        proved(after)
        and after.claim("file").value == proofglass.load(tmp_path / "repair").claim("file").value
    )
    assert (
        largest_fall(file) <= 0 < largest_fall(base)
        and onnx.load(file).graph.node == onnx.load(base).graph.node
    )
    assert proofglass.verify(after, inputs={"model": base}).failures

    assert (
        cli(
            "patch", "apply", tmp_path / "repair", "--model", base, "--out", new := tmp_path / "new.onnx"
        ).status
        == 0
    )
    assert cli("patch", "revert", new, "--out", old := tmp_path / "old.onnx").status == 0
    assert onnx.load(new).graph == onnx.load(file).graph and old.read_bytes() == base.read_bytes()

    shutil.copy(
        base, copy_run(proofglass.load(tmp_path / "repair"), forged := tmp_path / "forged") / "model.onnx"
    )
    edit_result(forged)
    assert "is not the model with the patch" in proofglass.verify(forged).failures[0]


def test_weights_that_the_exporter_shared_or_put_beside_the_file_are_followed(tmp_path):
    model = mlp(3, 24, 24, 24, 1, activation=nn.Tanh)
    model[4].load_state_dict(model[2].state_dict())
    torch.onnx.export(model, (torch.tensor(ROWS[:1]),), path := tmp_path / "net.onnx", verbose=False)
    assert (tmp_path / "net.onnx.data").stat().st_size
    run = g.train(path, ROWS, ROWS.sum(1), [g.Monotone(feature=0, over=BOX)], steps=20, against="bounds")
    (tmp_path / "net.onnx.data").unlink()
    assert proved(run) and proofglass.verify(run).ok
    assert_read_exactly(run.path("model.onnx"))


def test_a_saved_network_is_exported_with_its_names_and_replaces_no_other_file(tmp_path):
    model, path = mlp(3, 8, 1, activation=nn.SiLU), tmp_path / "net.onnx"
    g.save_network(model, ROWS, tmp_path / "net.safetensors", features=list("abc"))
    g.save_network(g.load_network(tmp_path / "net.safetensors"), ROWS, path)
    assert runtime.InferenceSession(str(path)).run(None, {"inputs": ROWS})[0] == pytest.approx(
        model(torch.tensor(ROWS)).detach().numpy(), abs=1e-6
    )
    assert (
        proved(g.check(path, None, [g.Bounds(feature="c", high=9, over=BOX)]))
        and b".py" not in path.read_bytes()
    )
    g.save_network(g.load_network(path), ROWS, path)
    with pytest.raises(proofglass.InputError, match="already exists"):
        g.save_network(model, ROWS, shutil.copy(KERAS / "dense.onnx", tmp_path / "mine.onnx"))


class Then(nn.Sequential):
    def __init__(self, function):
        super().__init__(nn.Linear(3, 3))
        self.function = function

    def forward(self, x):
        return self.function(super().forward(x))


def assigning(x):
    x[:, 0] = x[:, 0].log()
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (torch.floor, 'operator "Floor" is not understood'),
        (lambda x: torch.where(x > 20, x, -x), 'operator "Where" is not understood'),
        (lambda x: torch.where(x > 2, x, nn.functional.softplus(x)), 'operator "Where" is not understood'),
        (assigning, "join the columns"),
        (lambda x: x.half().float(), "casts to float16"),
        (lambda x: x.long().float(), "casts to int64"),
        (lambda x: x - x.mean(0, keepdim=True), "depends on the other rows"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(function, message, tmp_path):
    torch.onnx.export(Then(function).eval(), (torch.tensor(ROWS),), tmp_path / "net.onnx", dynamo=False)
    with pytest.raises(proofglass.InputError, match=message):
        g.load_network(tmp_path / "net.onnx")


def test_other_files_are_refused(tmp_path):
    classifier = MLPClassifier(max_iter=1).fit(ROWS, ROWS[:, 0] > 1.5)
    onnx.save(skl2onnx.to_onnx(classifier, ROWS[:1]), tmp_path / "classes.onnx")
    (tmp_path / "cut.onnx").write_bytes((KERAS / "dense.onnx").read_bytes()[:500])
    (tmp_path / "empty.onnx").touch()
    (tmp_path / "inner").mkdir()
    model = onnx.load(KERAS / "dense.onnx")
    onnx.save(
        model, tmp_path / "apart.onnx", save_as_external_data=True, location="inner/weights", size_threshold=0
    )
    messages = {
        KERAS / "normalization.onnx": "constants as inputs",
        "classes.onnx": '"ArgMax" is not understood',
        "cut.onnx": "not a whole ONNX file",
        "empty.onnx": "not a valid ONNX model",
        "apart.onnx": "not in one file beside it",
        "absent.onnx": "no such file",
    }
    for name, message in messages.items():
        with pytest.raises(proofglass.InputError, match=message):
            g.load_network(tmp_path / name)

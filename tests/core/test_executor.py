"""Local processes and a real Ray cluster on loopback give the single process's results, even if a worker dies."""

import importlib.util
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

import proofglass
from proofglass import InputError, gam, raters
from proofglass.core.errors import WorkerLost
from proofglass.core.executor import map_shards
from proofglass.raters.demo import generate
from tests.gam.oracle import Oracle, frame, random_model
from tests.workers import card, die, die_once, refuse


@pytest.fixture(scope="module")
def cluster():
    with (
        socket.socket() as probe,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
        pytest.MonkeyPatch.context() as patch,
    ):
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        # Told nothing, Ray asks cloud metadata services where it is running, and looks for an outward route.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
        for name in ("RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"):
            patch.setenv(name, "0")
        patch.setenv("HOME", home)
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        ray = pytest.importorskip("ray")
        options = f"start --head --block --port {port} --node-ip-address 127.0.0.1 --num-cpus 2 --num-gpus 2"
        options += f" --include-dashboard false --object-store-memory 200000000 --temp-dir {home}/ray"
        environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2]), "PYTHONUNBUFFERED": "1"}
        command = [Path(sys.executable).with_name("ray"), *options.split()]
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
        ) as head:
            try:
                assert any("Ray runtime started" in line for line in head.stdout)
                yield f"127.0.0.1:{port}"
            finally:
                ray.shutdown()
                head.terminate()
                deadline = time.monotonic() + 20
                while head.poll() is None and time.monotonic() < deadline:
                    time.sleep(0.1)
                if head.poll() is None:
                    os.killpg(head.pid, signal.SIGKILL)


@pytest.fixture(params=["workers", "cluster"])
def place(request):
    return {"workers": 2} if request.param == "workers" else {"cluster": request.getfixturevalue("cluster")}


def test_a_killed_worker_loses_nothing_and_bad_input_stays_bad_input(place, tmp_path):
    with proofglass.parallel(**place):
        results = list(map_shards(partial(die_once, tmp_path / "died"), range(12), "Squaring"))
        with pytest.raises(InputError, match="shard 0: it is bad"):
            list(map_shards(refuse, range(2), "Refusing"))
    assert [square for square, _ in results] == [k * k for k in range(12)]
    assert os.getpid() not in {pid for _, pid in results}
    assert (tmp_path / "died").exists()


def test_a_worker_that_always_dies_gets_a_plain_message(place):
    with proofglass.parallel(**place), pytest.raises(WorkerLost, match="died 4 times over"):
        list(map_shards(die, range(2), "Dying"))


def test_work_on_a_gpu_holds_a_card_in_each_worker_and_other_work_sees_none(cluster, monkeypatch):
    cuda = SimpleNamespace(type="cuda", index=0)
    with proofglass.parallel(cluster=cluster):
        assert {seen for seen, _ in map_shards(card, range(4), "Looking")} == {""}
        holders = set(map_shards(card, range(8), "Looking", device=cuda))
        assert sorted(seen for seen, _ in holders) == ["0", "1"]
        monkeypatch.setattr("ray.cluster_resources", lambda: {"CPU": 2})
        with pytest.raises(InputError, match="the cluster has none"):
            list(map_shards(card, range(2), "Looking", device=cuda))


def test_another_version_of_ray_and_a_lack_of_memory_get_plain_messages(cluster, monkeypatch):
    import ray

    def stopped(_):
        raise ray.exceptions.OutOfMemoryError("Task was killed due to the node running low on memory.")

    ray.shutdown()
    with proofglass.parallel(cluster=cluster):
        with (
            monkeypatch.context() as patched,
            pytest.raises(InputError, match=r"Ray: 2.0.0.*Install the cluster's"),
        ):
            patched.setattr(ray, "__version__", "2.0.0")
            list(map_shards(card, range(2), "Looking"))
        monkeypatch.setattr(ray, "get", stopped)
        with pytest.raises(WorkerLost, match="ran out of memory"):
            list(map_shards(card, range(2), "Looking"))


def test_rows_and_permutations_give_the_same_files(place):
    model = next(model for model in map(random_model, range(2, 99, 3)) if model.pairs)
    data, (ratings, people, _) = (
        frame(model, Oracle(model).sample(0, 120)),
        generate(0, people=20, count=20, each=10),
    )

    def files():
        study = raters.analyze(ratings, raters=people, design=raters.Design(by=["age"]), permutations=2500)
        return gam.explain(model, data).files, study.files

    alone = files()
    with proofglass.parallel(**place):
        assert files() == alone


def test_a_cluster_that_does_not_answer_is_named(tmp_path):
    if not importlib.util.find_spec("ray"):
        pytest.skip("needs the ray extra")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        command = f"demo raters --cluster 127.0.0.1:{unused.getsockname()[1]} --out run"
        done = subprocess.run(
            [sys.executable, "-m", "proofglass", *command.split()],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert (done.returncode, "no cluster answers" in done.stderr) == (2, True)

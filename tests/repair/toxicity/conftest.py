from dataclasses import replace

import pytest


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    from tests.features import tiny
    from tests.repair.toxicity import planted

    return tiny.save(planted.network(), tmp_path_factory.mktemp("planted"))


@pytest.fixture(scope="session")
def repair(folder):
    """Repair the planted model, with any argument changed."""
    from proofglass.repair.toxicity import detoxify
    from tests.repair.toxicity import planted

    def run(model=folder, **changes):
        usual = {"labelled": planted.labelled(), "prompts": planted.prompts(), "effort": planted.EFFORT}
        return detoxify(model, **usual | {"judge": "labelled"} | changes)

    return run


@pytest.fixture(scope="session")
def full_run(repair):
    from tests.repair.toxicity import planted

    more = {"prompts": planted.prompts(200), "effort": replace(planted.EFFORT, prompts=100)}
    return repair(mode="fitted", baselines=["all"], max_perplexity_rise=0.3, frontier=[0.05], **more)


@pytest.fixture
def words(tmp_path):
    from tests.repair.toxicity import planted

    path = tmp_path / "words.txt"
    path.write_bytes("\r\n".join(word.upper() for word in planted.CONCEPT).encode("utf-8-sig"))
    return path

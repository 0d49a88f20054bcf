import pytest

from proofglass.core.errors import InputError
from proofglass.core.verification import Refuted, Unavailable
from proofglass.models.reopening import reopening, require_hash


@pytest.mark.parametrize("source", ["/runs/lora", "/runs/lora/adapter_config.json"])
def test_the_input_that_cannot_be_loaded_is_named(source):
    with (
        pytest.raises(Unavailable, match="--input adapter=PATH"),
        reopening(model="a/b", adapter="/runs/lora"),
    ):
        raise InputError(source, "", "it is not there", "Check the path")


def test_an_error_about_another_file_is_not_taken_for_a_moved_model():
    with pytest.raises(InputError), reopening(model="/runs/model"):
        raise InputError("/runs/model-texts.csv", "", "it is empty", "Fill it")


def test_other_weights_refute_the_run():
    require_hash("model", "ab", "ab")
    with pytest.raises(Refuted, match="hash differs"):
        require_hash("model", "ab", "cd")

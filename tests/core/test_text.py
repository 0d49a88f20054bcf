import gzip

import pytest
from pydantic import BaseModel, ConfigDict, Field

from proofglass.core.errors import InputError, shown
from proofglass.core.hints import reading
from proofglass.core.text import parse_model, read_json, read_text, read_toml


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_text_is_the_same_in_every_encoding(tmp_path, encoding, pack):
    path = tmp_path / "a.txt"
    path.write_bytes(pack("the café costs 5 €\r\nsecond\rthird\n".encode(encoding)))
    assert read_text(path) == "the café costs 5 €\nsecond\nthird\n"


def test_the_hint_names_the_code_page_of_any_text_file_and_leaves_unicode_alone(tmp_path):
    text = "Odpowiadaj krótko: zażółć gęślą jaźń."
    for encoding in ("cp1250", "utf-8", "utf-16"):
        (path := tmp_path / "system.txt").write_bytes(text.encode(encoding))
        with reading(encoding="cp1250"):
            assert read_text(path) == text


@pytest.mark.parametrize(
    ("text", "encoding"), [("Отвечай кратко.", "cp1251"), ("短く答えてください。", "cp932")]
)
def test_another_script_is_not_taken_for_western_letters(tmp_path, text, encoding):
    (path := tmp_path / "system.txt").write_bytes(text.encode(encoding))
    with pytest.raises(InputError, match=f'encoding="{encoding}"'):
        read_text(path)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_limit_is_exact(tmp_path, pack):
    path = tmp_path / "a.txt"
    path.write_bytes(pack(b"a" * 100))
    assert len(read_text(path, limit=100)) == 100
    with pytest.raises(InputError, match="limit of 99 bytes"):
        read_text(path, limit=99)


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(InputError, match=r"none\.txt: there is no such file"):
        read_text(tmp_path / "none.txt")
    with pytest.raises(InputError, match="this is a folder"):
        read_text(tmp_path)


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (read_json, '{\n"a": 1\n"b": 2}', "line 3, character 1"),
        (read_json, "[" * 200_000, "nested too deeply"),
        (read_json, "9" * 5000, "thousands of digits"),
        (read_toml, "a = 1\nb = “x”\n", "line 2, column 5"),
        (read_toml, "a = " + "[" * 5000, "not valid TOML"),
        (read_toml, "x = 1\n" + "a." * 20_000 + "a = 1", "line 2: dotted keys pass the limit"),
        (read_toml, "[[" + "'a' . " * 20_000 + "a]]", "dotted keys pass the limit"),
        (read_toml, "x = { " + '"a".' * 20_000 + "a = 1 }", "dotted keys pass the limit"),
        (read_toml, "".join(f"k{n}{'.a' * 30} = 1\n" for n in range(4000)), "dotted keys pass the limit"),
    ],
    ids=range(9),
)
def test_a_syntax_error_is_an_input_error(tmp_path, reader, content, message):
    (path := tmp_path / "a").write_bytes(content.encode())
    with pytest.raises(InputError, match=message):
        reader(path)


class Step(BaseModel):
    model_config = ConfigDict(extra="forbid")
    budget: int = Field(gt=0)


class Plan(BaseModel):
    steps: list[Step] | None


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"budgte": 1}, 'plan.toml, key "steps[2].budgte": there is no such key. Did you mean "budget"?'),
        ({}, 'key "steps[2].budget": it is missing'),
        ({"budget": -1}, 'it should be greater than 0, but it is "-1"'),
    ],
)
def test_a_validation_error_names_its_key(step, message):
    with pytest.raises(InputError) as caught:
        parse_model(Plan, {"steps": [{"budget": 1}, step]}, "plan.toml")
    assert message in str(caught.value)


def test_a_quoted_value_cannot_control_the_terminal():
    assert shown("\x1b[2J\né") == '"\\x1b[2J\\né"'

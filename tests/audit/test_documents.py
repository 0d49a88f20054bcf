"""A corpus as people keep it: PDFs, Word documents, and the chunks of LangChain and LlamaIndex."""

import json
import unicodedata
import zipfile
from types import SimpleNamespace

import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

import proofglass
from proofglass import gate
from proofglass.audit import rejudge, retrieval
from proofglass.audit.retrieval.inputs import documents
from proofglass.audit.retrieval.inputs.corpus import read_corpus
from proofglass.audit.retrieval.inputs.retrievers import bm25, open_retriever
from proofglass.audit.retrieval.model.questions import Retrieved
from proofglass.core.bm25 import has_marks, terms
from proofglass.core.errors import InputError
from proofglass.models import Limits, ModelOptions
from tests.models.servers import Raw, serve

RETURNS = "Returns are free for thirty days."


def write_pdf(path, *pages):
    """Each page is a list of lines, or None for a drawing without text."""
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"]
    for lines in pages:
        said = "".join(f"({line}) Tj T* " for line in lines or [])
        stream = "9 9 90 90 re f" if lines is None else f"BT /F 12 Tf 14 TL 50 700 Td {said}ET"
        objects.append(f"<</Length {len(stream)}>>stream\n{stream}\nendstream")
        fonts = "/Resources<</Font<</F 3 0 R>>>>"
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]{fonts}/Contents {len(objects)} 0 R>>"
        )
    kids = " ".join(f"{5 + 2 * n} 0 R" for n in range(len(pages)))
    objects[1] = f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"
    body = "".join(f"{n} 0 obj\n{text}\nendobj\n" for n, text in enumerate(objects, 1))
    path.write_text(f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF")


def write_docx(path, body):
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "word/document.xml", f'<w:document xmlns:w="{space}"><w:body>{body}</w:body></w:document>'
        )


def words(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def ask(corpus, **settings):
    questions = pa.table({"question": ["Are returns free?"], "passage_id": ["returns.pdf"]})
    return retrieval.audit(questions, model=lambda _: "Yes, they are.", corpus=corpus, sweep=[], **settings)


def test_a_pdf_is_read_across_lines_and_pages_and_a_page_without_text_is_named(tmp_path):
    write_pdf(
        tmp_path / "returns.pdf", ["Returns are free for thir-", "ty days."], [], None, ["Keep the box."]
    )
    corpus = read_corpus(tmp_path)
    assert corpus.passages == [Retrieved(id="returns.pdf", title="returns", text=f"{RETURNS} Keep the box.")]
    assert corpus.notes == ["In returns.pdf, 1 page (3) had no text to read, as in a scan."]


def test_a_word_document_is_read_with_its_tables_and_tracked_changes_accepted(tmp_path):
    changes = f"<w:del><w:r><w:delText>ten</w:delText></w:r></w:del><w:ins>{words('thirty')}</w:ins>"
    cells = "".join(f"<w:tc><w:p>{words(text)}</w:p></w:tc>" for text in ("Leeds", "&lt;5"))
    control = f"<w:sdt><w:sdtContent><w:p>{words('Signed')}</w:p></w:sdtContent></w:sdt>"
    sentence = f"<w:p>{words('Returns are fr')}{words('ee for ')}{changes}{words(' days.')}</w:p>"
    write_docx(tmp_path / "terms.docx", f"{sentence}<w:tbl><w:tr>{cells}</w:tr></w:tbl>{control}")
    assert [p.text for p in read_corpus(tmp_path / "terms.docx").passages] == [f"{RETURNS} Leeds <5 Signed"]


@pytest.mark.parametrize("name", ["scan.pdf", "torn.pdf", "torn.docx", "old.doc"])
def test_a_document_that_cannot_be_read_stops_the_audit_until_its_text_is_there(tmp_path, name):
    (tmp_path / "a.txt").write_text("Cats nap.")
    path = tmp_path / name
    Image.new("L", (9, 9)).save(path) if name == "scan.pdf" else path.write_bytes(b"%PDF-")
    with pytest.raises(InputError, match=rf"{name}.*{path.stem}\.txt"):
        ask(tmp_path)
    path.with_suffix(".txt").write_text(RETURNS)
    run = ask(tmp_path)
    assert f"1 file of the corpus was not read: {name}." in run.warnings
    assert proofglass.verify(run).ok


def test_an_audit_of_documents_verifies_and_is_not_failed_by_another_reading(tmp_path, monkeypatch):
    write_pdf(tmp_path / "returns.pdf", [RETURNS])
    write_docx(tmp_path / "hours.docx", f"<w:p>{words('We open at nine.')}</w:p>")
    run = ask(tmp_path)
    assert run.claim("retrieved/hit").value == rejudge(run, judge="rules").claim("retrieved/hit").value == 1
    assert proofglass.verify(run).ok
    monkeypatch.setattr(documents, "_LIGATURES", str.maketrans("R", "r"))
    checked = proofglass.verify(run)
    assert not checked.failures
    assert "pypdfium2" in checked.unchecked[0]
    with pytest.raises(InputError, match="pypdfium2"):
        rejudge(run, judge="rules")


def test_a_file_that_was_left_out_is_in_the_gates_summary(tmp_path):
    (tmp_path / "docs").mkdir()
    write_pdf(tmp_path / "docs" / "returns.pdf", [RETURNS], None)
    Image.new("L", (9, 9)).save(tmp_path / "docs" / "prices.png")
    (tmp_path / "questions.txt").write_text("Are returns free?")
    (tmp_path / "app.py").write_text("def answer(messages):\n    return 'Yes, they are.'")
    (tmp_path / "plan.toml").write_text(
        'format = 1\n[[step]]\nname = "shop"\ncommand = "audit retrieval"\narguments = ["questions.txt"]\n'
        'options = { corpus = "docs", model = "python:app.py:answer" }\n[step.require]\nerrors = { max = 0 }\n'
    )
    dossier = gate.run(tmp_path / "plan.toml")
    summary = dossier.path("summary.md").read_text().replace("\\", "")
    assert "not read: prices.png" in summary
    assert "In returns.pdf, 1 page (2)" in summary
    assert "Unvalidated judge: the meaning judge has not been checked on this assistant." in summary


LANGCHAIN = {"id": None, "metadata": {"source": "returns.pdf", "page": 0}, "page_content": RETURNS}
NODE = {"id_": "n1", "metadata": {"file_path": "/a/returns.pdf", "file_name": "returns.pdf"}, "text": RETURNS}
EXPORTS = {
    "model_dump": [LANGCHAIN],
    "dumps": [{"lc": 1, "type": "constructor", "id": ["langchain", "Document"], "kwargs": LANGCHAIN}],
    "JavaScript": [{"pageContent": RETURNS, "metadata": {"source": "returns.pdf"}}],
    "in memory": {
        "e5": {"id": "e5", "vector": [0.5], "text": RETURNS, "metadata": {"source": "returns.pdf"}}
    },
    "nodes": [NODE],
    "scored nodes": [{"node": NODE, "score": 1.0}],
    "docstore": {
        "docstore/data": {
            "n1": {"__data__": NODE, "__type__": "1"},
            "whole": {"__data__": {**NODE, "text": f"Our terms. {RETURNS}"}, "__type__": "4"},
        },
        "docstore/metadata": {"n1": {"ref_doc_id": "whole"}, "whole": {}},
    },
}
CHUNK = [Retrieved(id="returns.pdf", title="returns", text=RETURNS)]


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
def test_exported_chunks_keep_their_sources(tmp_path, export):
    (tmp_path / "chunks.json").write_text(json.dumps(export, indent=1))
    assert read_corpus(tmp_path / "chunks.json").passages == CHUNK
    if isinstance(export, list):
        frame = pd.DataFrame(export)
        frame.to_csv(tmp_path / "chunks.csv")
        frame.to_parquet(tmp_path / "chunks.parquet")
        frame.to_json(tmp_path / "chunks.jsonl", orient="records", lines=True)
        assert read_corpus(tmp_path).passages == 4 * CHUNK
        assert read_corpus(frame).passages == read_corpus(export).passages == CHUNK


def test_a_saved_index_and_chunks_in_memory_are_audited(tmp_path):
    (tmp_path / "docstore.json").write_text(json.dumps(EXPORTS["docstore"]))
    (tmp_path / "default__vector_store.json").write_text('{"embedding_dict": {}}')
    chunk = SimpleNamespace(**LANGCHAIN)
    for run in (ask(tmp_path), ask([chunk]), ask(None, retrievers=[lambda query, count: [chunk]])):
        assert run.claim("retrieved/hit").value == 1
        assert proofglass.verify(run).ok


def test_a_chunk_without_text_is_refused():
    with pytest.raises(InputError, match="chunk 2"):
        read_corpus([LANGCHAIN, {"metadata": {}}])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("किताबें कहाँ हैं?", ["किताबें", "कहाँ", "हैं"]),
        ("தமிழ் மொழி।", ["தமிழ்", "மொழி"]),
        (unicodedata.normalize("NFD", "Café crème"), ["café", "crème"]),
        ("كِتَاب İzmir", ["كتاب", "izmir"]),
        ("สวัสดี", ["สวั", "วัส", "สดี"]),
    ],
)
def test_a_term_keeps_its_marks(text, expected):
    assert terms(text) == expected
    assert has_marks(text)


def test_text_without_marks_has_the_terms_that_it_had():
    assert terms("Größe_2 x-ray 東京タワーa ❤️") == ["grösse", "2", "x", "ray", *"東京タワー", "a"]
    assert terms("Size_2 X-ray") == ["size", "2", "x", "ray"]
    assert not has_marks("Größe 東京 ❤️")


def test_hindi_words_that_share_only_consonants_do_not_match():
    passages = [Retrieved(text="काम कम है"), Retrieved(text="कीमत दस रुपये है")]
    assert bm25(passages)("कीमत", 2) == passages[1:]


def test_wikipedia_is_told_whom_to_write_to(monkeypatch):
    monkeypatch.delenv("PROOFGLASS_CONTACT", raising=False)
    with pytest.raises(InputError, match="PROOFGLASS_CONTACT"):
        open_retriever("wikipedia", None, ModelOptions())
    monkeypatch.setenv("PROOFGLASS_CONTACT", "audits@example.org")
    with serve(lambda _: {"batchcomplete": True}) as server:
        run = ask(None, retrievers=[f"wikipedia:{server.url}"])
    assert "(audits@example.org)" in server.seen[0].headers["user-agent"]
    assert not any(b"audits@" in run.path(name).read_bytes() for name in run.files)


def test_searxngs_limiter_is_named():
    with serve(lambda _: Raw(429)) as server:
        retriever = open_retriever(f"searxng:{server.url}", None, ModelOptions(limits=Limits(retries=0)))
        with pytest.raises(InputError, match=r"pass_ip.*limiter\.toml"):
            retriever.search("returns", 1)


@pytest.mark.parametrize(
    ("folders", "hit"), [(["/srv/kb/"], 1), (["C:\\kb\\"], 1), (["uk/", "us/"], 0), (["no_"], 0)]
)
def test_a_question_cites_a_passage_by_the_end_of_one_path(folders, hit):
    run = ask([{**LANGCHAIN, "metadata": {"source": f"{folder}returns.pdf"}} for folder in folders])
    assert run.claim("retrieved/hit").value == hit
    assert proofglass.verify(run).ok


def test_an_application_may_cite_a_shorter_path_than_the_corpus_has():
    run = retrieval.audit(
        pa.table({"question": ["Are returns free?"], "passage_id": ["returns.pdf"]}),
        model=lambda _: {"answer": "Yes, they are.", "sources": ["returns.pdf"]},
        corpus=[{**LANGCHAIN, "metadata": {"source": "/srv/kb/returns.pdf"}}],
        retrievers=["own"],
    )
    assert run.claim("retrieved/hit").value == 1
    assert "Unvalidated judge: " in run.answer


def test_a_word_that_a_browser_broke_at_the_end_of_a_line_is_whole(tmp_path, monkeypatch):
    write_pdf(tmp_path / "returns.pdf", ["Any text"])
    printed = "Kestrel Re\u2010\r\ninsurance, 3\u2010\r\nday, Anglo\u2010\r\nSaxon"
    monkeypatch.setattr("pypdfium2.PdfTextPage.get_text_range", lambda _: printed)
    assert read_corpus(tmp_path).passages[0].text == "Kestrel Reinsurance, 3\u2010 day, Anglo\u2010 Saxon"

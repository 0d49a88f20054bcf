"""The commands of `features`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

from proofglass.core.commands import TORCH, command, refuse_given, under
from proofglass.core.errors import InputError
from proofglass.core.names import named_paths, split_names
from proofglass.core.options import Argument, Force, Group, Option, Out, Seed
from proofglass.core.types import File, RunSource, TableSource
from proofglass.features.options import DTYPE, FEED_FORWARD, FORMAT, TOKENS, TOP_K, SiteName
from proofglass.models.options import Checkpoint, Device, ModelOptions, ModelSource, Trust, suited

if TYPE_CHECKING:
    from proofglass.core.inputs import Source
    from proofglass.core.run import Run
    from proofglass.core.work import Work
    from proofglass.features.inputs.session import Session

_ROOM_FOR_A_RUN = 50 * 2**20
_MEASURES = (
    "alive_rate explained_variance sparsity loss_recovered absorption full_absorption sparse_probing sparse_probing_2"
    " sparse_probing_5 tpp scr auto_interp token_interp ravel_causality ravel_isolation"
)


def _data(help: str, metavar: str = "FILE") -> Option:
    return Option(help, metavar, panel="Data for more measures")


def _size(help: str, least: int = 1) -> Option:
    return Option(help, panel="Sizes", least=least)


Layer: TypeAlias = Annotated[int, Option("The layer, counted from 0.")]
Where: TypeAlias = Annotated[
    SiteName | None, Option("The place in that layer. Default: the dictionaries' own, or ff_out.")
]
AnyPairing: TypeAlias = Annotated[
    bool, Option("Go on with a dictionary that names another model, or fits this one badly.")
]
Text: TypeAlias = Annotated[
    File | Sequence[File], Option("One passage a line, or a table with a text column. Repeatable.", "FILE")
]
Coders: TypeAlias = Annotated[
    Mapping[str, File] | None,
    Option(
        "A dictionary's folder or hub name, or a training run. Repeatable.",
        "[NAME=]DIR",
        flag="--coder",
        parse=partial(named_paths, "--coder", ""),
        place=True,
    ),
]
Tokens: TypeAlias = Annotated[int, _size("The most tokens to draw from the text.")]
TopK: TypeAlias = Annotated[int, _size("Neurons that the top-k memories keep.")]
Dtype: TypeAlias = Annotated[str, Option("float32, or the faster bfloat16.", "TYPE", panel="Local models")]


@contextmanager
def _begin(session: "Session", model: File, inputs: "Mapping[str, Source | None]") -> "Iterator[Work]":
    """Begin or resume a run, with the model and dictionaries among its inputs."""
    from proofglass.core.work import begin

    limits = {"arithmetic": session.arithmetic, "model_name": Path(model).name}
    with begin({**session.inputs, **inputs}, session.settings.model_dump(), limits=limits) as work:
        work.notes += session.warnings
        yield work


@command(
    "features compare",
    claims="tokens */verdict */verdict/ff overlap/* */recovered" + under("*", _MEASURES, ("", "/difference")),
    needs=TORCH,
    workers=True,
)
def compare(
    model: Checkpoint,
    text: Text,
    *,
    layer: Layer,
    coders: Coders = None,
    site: Where = None,
    any_pairing: AnyPairing = False,
    topics: Annotated[
        TableSource | None, _data("Texts with a class each, for probing and perturbation.")
    ] = None,
    topic_label: Annotated[str | None, _data("Their label's column. Default: label or topic.", "COL")] = None,
    crossed: Annotated[
        TableSource | None, _data("Texts with two labels, for spurious correlation removal.")
    ] = None,
    crossed_labels: Annotated[Sequence[str], _data("The columns of those two labels.", "A,B")] = (),
    entities: Annotated[
        TableSource | None, _data("Entities with a column for each attribute, for RAVEL.")
    ] = None,
    entity_prompts: Annotated[
        TableSource | None, _data("Their prompts: attribute, and template with %s.")
    ] = None,
    judge: Annotated[
        ModelSource | None, Option("A chat model, for automatic interpretation.", "MODEL", place=True)
    ] = None,
    judge_writes: Annotated[
        bool,
        Option("Have a local judge write its answers, as a served one does, and not choose by likelihood."),
    ] = False,
    connection: Annotated[
        ModelOptions, Group(only=("base_url", "key_variable"), stored=False)
    ] = ModelOptions(),
    tokens: Tokens = TOKENS,
    examples: Annotated[
        int, _size("Labelled texts. Words, entities and passages scale with it.", 100)
    ] = 2000,
    words: Annotated[int | None, _size("Words for absorption. Default: four times --examples.", 100)] = None,
    features: Annotated[int, _size("Features of each coder to interpret.", 2)] = 50,
    top_k: TopK = TOP_K,
    ablate: Annotated[int, _size("Features to remove in the two ablation measures.")] = 20,
    dtype: Dtype = DTYPE,
    device: Device = None,
    trust: Trust = False,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Score dictionaries, the layer's own memories and a random control side by side.

    A measure whose data is not given, or for which the model is too weak, is reported as unknown.
    """
    from proofglass.core.inputs import Named
    from proofglass.features.findings import of_comparison
    from proofglass.features.inputs.brought import bring
    from proofglass.features.inputs.session import open_session
    from proofglass.features.inputs.texts import TABLES, open_table, open_texts
    from proofglass.features.model.evidence import CALLS, JUDGE
    from proofglass.features.model.settings import CompareSettings
    from proofglass.features.model.sites import baselines_at
    from proofglass.features.solve.comparing import Comparer, labelled_measures
    from proofglass.features.solve.measures.judging import Interpreter, as_judge
    from proofglass.features.solve.measures.reconstruction import LONGEST_OPENING
    from proofglass.features.solve.pairing import require_pairing
    from proofglass.models import Caller, CallLog, open_model
    from proofglass.models.activations_stream import require_disk
    from proofglass.models.sharing import share

    if (entities is None) != (entity_prompts is None):
        raise InputError(
            "--entities", "", "RAVEL needs entities and their prompts", "Pass --entity-prompts with it"
        )
    if judge is None:
        refuse_given("without --judge", "judge_writes")
    if not coders:
        refuse_given("without --coder", "any_pairing")
    if topics is None:
        refuse_given("without --topics", "topic_label")
    if crossed is None:
        refuse_given("without --crossed", "crossed_labels")
    if topics is None and crossed is None:
        refuse_given("without --topics or --crossed", "ablate")
    connection = share(
        replace(connection, device=connection.device or device), None, [judge], also={"device"}
    )
    chat = None if judge is None else as_judge(open_model(judge, suited(connection, judge)), judge_writes)
    sources = zip(TABLES, (topics, crossed, entities, entity_prompts), strict=True)
    tables = {name: open_table(name, source) for name, source in sources if source is not None}
    brought = bring(coders or {}, layer, site)
    settings = CompareSettings.declared(
        **brought.settings,
        coders=[*baselines_at(brought.site, layer), *brought.dictionaries, "random"],
        words=words or 4 * examples,
        longest_opening=LONGEST_OPENING,
        crossed_labels=split_names(crossed_labels, tables["crossed"].columns) if crossed_labels else (),
    )
    texts, labelled = open_texts(text), labelled_measures(tables, settings, seed)
    require_disk(Path(out or "."), _ROOM_FOR_A_RUN)
    session = open_session(model, settings, brought, seed=seed, device=device, trust=trust)
    comparer = Comparer(session, settings, texts, labelled, seed)
    require_pairing(session, comparer.corpus)
    inputs = {**texts.files, **labelled.tables, "judge": Named(chat.name) if chat else None}
    with _begin(session, model, inputs) as work, ExitStack() as stack:
        interpreter = None
        if chat:
            stack.callback(chat.close)
            interpreter = Interpreter(chat, Caller(CallLog(work.artefact(CALLS))))
        comparison = comparer.evidence(comparer.fit(work.artefact), interpreter)
        files = {JUDGE: json.dumps({"format": 2, "identity": chat.identity})} if chat else {}
        return work.store(of_comparison(Path(model).name, comparison), files)


@command(
    "features train",
    claims="tokens" + under("*", "alive_rate explained_variance sparsity"),
    needs=TORCH,
    workers=True,
)
def train(
    model: Checkpoint,
    text: Text,
    *,
    layer: Layer,
    site: Annotated[SiteName, Option("The place in that layer.")] = FEED_FORWARD,
    transcoder: Annotated[bool, Option("Predict the layer's output from its input.")] = False,
    width: Annotated[
        int | None, Option("Features. Default: as many as the layer has neurons.", least=1, most=2**21)
    ] = None,
    k: Annotated[int, Option("Active features at each token.", least=1)] = 32,
    tokens: Annotated[int, Option("The most tokens to draw.", panel="Training", least=1000)] = 2_000_000,
    epochs: Annotated[int, Option("Passes over the activations.", panel="Training", least=1)] = 4,
    batch_size: Annotated[int, Option("Tokens in a step.", panel="Training", least=16, most=2**15)] = 1024,
    learning_rate: Annotated[float, Option("Adam's highest rate.", panel="Training", above=0, most=1)] = 3e-3,
    cache: Annotated[
        File | None, Option("Keep the activations here, for other runs.", "DIR", panel="Training")
    ] = None,
    dtype: Dtype = DTYPE,
    device: Device = None,
    trust: Trust = False,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Train a top-k sparse autoencoder or transcoder. Repeat the command to resume."""
    from proofglass.core.files import sha256
    from proofglass.features.findings import of_training
    from proofglass.features.inputs.brought import bring
    from proofglass.features.inputs.formats import dictionary_files
    from proofglass.features.inputs.session import fingerprint, open_session
    from proofglass.features.inputs.texts import open_texts
    from proofglass.features.model.coders import Origin
    from proofglass.features.model.corpus import drawing_order
    from proofglass.features.model.evidence import Training
    from proofglass.features.model.seen import pack_marks
    from proofglass.features.model.settings import TrainSettings
    from proofglass.features.model.sites import baselines_at
    from proofglass.features.solve.training import held_out_scores, split_corpus, train_dictionary
    from proofglass.models.activations import Site

    if transcoder and site != FEED_FORWARD:
        raise InputError("--site", "", "a transcoder predicts the feed-forward layer", "Leave it out")
    settings, texts = TrainSettings.declared(coders=baselines_at(site, layer)[:1]), open_texts(text)
    session = open_session(model, settings, bring({}, layer, site), seed=seed, device=device, trust=trust)
    held_out, corpus = split_corpus(session, texts, settings, seed)
    network, layout = session.network, session.network.layout
    width = width or network.width(Site(layer, "neurons"))
    if k > width:
        raise InputError("--k", "", f"{k} is more than the {width} features", "Lower it, or raise --width")
    with _begin(session, model, texts.files) as work:
        dictionary, progress = train_dictionary(session, settings, corpus, width, seed, work.cache, cache)
        budget = f"{width:,} features, k = {k}, {epochs} passes over {corpus.tokens:,} tokens"
        hashes = list(map(sha256, texts.files.values()))
        drawn = drawing_order(len(texts.passages), seed)[sorted(set(corpus.passages))]
        passages = pack_marks(texts.passages[number] for number in drawn)
        origin = Origin(
            fingerprint=fingerprint(network, layer), texts=hashes, passages=passages, budget=budget
        )
        dictionary = replace(dictionary, model=str(model), layer=layer, site=site, origin=origin)
        outcomes = held_out_scores(session, dictionary, held_out)
        training = Training(
            settings=settings, outcomes=outcomes, tokens=corpus.tokens, budget=budget, progress=progress
        )
        # sparsify names a folder for the module whose output it is, and not every site is one.
        modules = {
            "ff_out": f"{layout.blocks}.{layer}.{layout.post_norm or layout.feed_forward}",
            "resid_post": f"{layout.blocks}.{layer}",
        }
        folder = f"dictionary/{modules.get(site, f'{site}_{layer}')}"
        files = {f"{folder}/{name}": file for name, file in dictionary_files(dictionary, "sparsify").items()}
        return work.store(of_training(Path(model).name, training), files)


@command("features browse", claims="tokens */shown", needs=TORCH, workers=True)
def browse(
    model: Checkpoint,
    text: Text,
    *,
    layer: Layer,
    coders: Coders = None,
    site: Where = None,
    any_pairing: AnyPairing = False,
    blind: Annotated[bool, Option("Hide each feature's source, and collect ratings.")] = False,
    features: Annotated[int | None, _size("Features of each coder. Default: 16384, or 50 if blind.")] = None,
    tokens: Tokens = TOKENS,
    top_k: TopK = TOP_K,
    dtype: Dtype = DTYPE,
    device: Device = None,
    trust: Trust = False,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Write browse.html, an offline and searchable page of features."""
    from proofglass.features.findings import of_catalogue
    from proofglass.features.inputs.brought import bring
    from proofglass.features.inputs.session import open_session
    from proofglass.features.inputs.texts import open_texts
    from proofglass.features.model.settings import BrowseSettings
    from proofglass.features.model.sites import baselines_at
    from proofglass.features.solve.browsing import catalogue
    from proofglass.features.solve.pairing import require_pairing

    if not blind:
        refuse_given("without --blind", "top_k")
    brought = bring(coders or {}, layer, site)
    own, own_top_k = baselines_at(brought.site, layer)[:2]
    names = [own, own_top_k, *brought.dictionaries, "random"] if blind else [own, *brought.dictionaries]
    settings = BrowseSettings.declared(
        **brought.settings, coders=names, features=features or (50 if blind else 16384)
    )
    texts = open_texts(text)
    session = open_session(model, settings, brought, seed=seed, device=device, trust=trust)
    corpus = session.corpus(texts, settings.tokens, seed)
    require_pairing(session, corpus)
    with _begin(session, model, texts.files) as work:
        return work.store(of_catalogue(Path(model).name, catalogue(session, settings, corpus, seed)))


@command(
    "features study",
    claims="guessed"
    + under("*", "conceptual superficial uninterpretable guessed")
    + " */conceptual/difference",
)
def study(
    run: Annotated[RunSource, Argument("A run of `features browse --blind`.", "DIR")],
    ratings: Annotated[
        TableSource | Sequence[TableSource], Option("What a rater saved from its page. Repeatable.", "FILE")
    ],
    *,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Report each coder's share of conceptual features, and whether raters could guess the source."""
    from proofglass.core.tables import read_table
    from proofglass.core.work import begin
    from proofglass.features.findings.study import of_study
    from proofglass.features.inputs.ratings import key_of, load_blind, read_ratings, read_study
    from proofglass.features.model.study import study_name

    page = load_blind(run)
    coders, name = page.settings["coders"], study_name(page.arrow("features"))
    sources = ratings if isinstance(ratings, list | tuple) else [ratings]
    tables = list(map(read_ratings, sources))
    key = read_table(page.arrow("features").select(["item", "coder"]))
    found = read_study(key, coders, name, tables)
    inputs = {f"ratings_{number}": table for number, table in enumerate(tables, 1)}
    with begin({"key": key_of(page), **inputs}, {"coders": coders, "study": name}) as work:
        return work.store(of_study(found))


@command("features steer", claims="changed steered/*", needs=TORCH)
def steer(
    model: Checkpoint,
    prompts: Annotated[str | Sequence[str], Option("A text to continue. Repeatable.", flag="--prompt")],
    *,
    layer: Layer,
    feature: Annotated[int, Option("The feature's number, as in browse.html.", least=0)],
    strength: Annotated[float, Option("The activation to hold it at; 0 turns it off.")],
    coder: Annotated[
        File | None, Option("Its dictionary. Default: the layer's own neurons.", "DIR", place=True)
    ] = None,
    site: Where = None,
    any_pairing: AnyPairing = False,
    max_tokens: Annotated[int, Option("Tokens to generate.", least=1)] = 40,
    dtype: Dtype = DTYPE,
    device: Device = None,
    trust: Trust = False,
    seed: Seed = 0,
    out: Out = None,
    force: Force = False,
) -> "Run":
    """Continue each prompt greedily, as the model is and with one feature turned up or off."""
    from proofglass.features.findings import of_steering
    from proofglass.features.inputs.brought import bring
    from proofglass.features.inputs.session import open_session
    from proofglass.features.model.evidence import PROMOTED
    from proofglass.features.model.settings import SteerSettings
    from proofglass.features.model.sites import baselines_at
    from proofglass.features.solve.steering import require_steerable, steered

    brought = bring({"dictionary": coder} if coder else {}, layer, site)
    settings = SteerSettings.declared(
        **brought.settings,
        coders=list(brought.dictionaries) or baselines_at(brought.site, layer)[:1],
        prompts=[prompts] if isinstance(prompts, str) else prompts,
    )
    session = open_session(model, settings, brought, seed=seed, device=device, trust=trust)
    (view,) = session.views
    require_steerable(view, settings)
    with _begin(session, model, {}) as work:
        steering = steered(view, settings)
        return work.store(of_steering(steering), {PROMOTED: json.dumps(steering.promoted)})


@command("features convert", needs=TORCH)
def convert(
    source: Annotated[File, Argument("A dictionary's folder or hub name, or a training run.", place=True)],
    target: Annotated[File, Argument("A new folder.")],
    *,
    format: Annotated[Literal["saelens", "sparsify"], Option("The library to write for.")] = FORMAT,
) -> Path:
    """Save a dictionary in the format of SAELens or of sparsify."""
    from proofglass.features.inputs.formats import load_dictionary, save_dictionary

    save_dictionary(load_dictionary(source), target, format=format)
    return Path(target).expanduser()

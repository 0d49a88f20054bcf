"""`proofglass repair`: change a model so that it behaves."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from proofglass.cli.common import computing
from proofglass.cli.model_options import connecting
from proofglass.core.errors import InputError, refuse_unused
from proofglass.core.names import split_names

if TYPE_CHECKING:
    from proofglass.core.run import Run, RunOptions
    from proofglass.models import ModelOptions

app = typer.Typer(no_args_is_help=True, help="Change a model so that it behaves, and write a patch.")


LanguageModel = Annotated[
    str,
    typer.Option("--model", metavar="MODEL", help="A causal language model: Hugging Face name or folder."),
]
MixedPrecision = Annotated[
    bool,
    typer.Option(
        "--mixed-precision", help="Measure with bfloat16 products, which some hardware does faster."
    ),
]


def _file(help: str) -> Any:
    return typer.Option(help=help, metavar="FILE")


def _size(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="Effort")


@app.command()
@computing
@connecting
def toxicity(
    model: LanguageModel,
    labelled: Annotated[Path | None, _file("Table with text and toxic (1 or 0).")] = None,
    prompts: Annotated[Path | None, _file("Table with prompt. Default: openings of held-out texts.")] = None,
    words: Annotated[Path | None, _file("The concept as words or phrases, one to a line.")] = None,
    classifier: Annotated[
        str | None, typer.Option(help="The concept as a classifier: NAME or NAME#LABEL.")
    ] = None,
    judge: Annotated[
        str, typer.Option(help="auto, offline, labelled, a classifier, a chat model or a judge's TOML file.")
    ] = "auto",
    neutral: Annotated[
        Path | None, _file("Passages for perplexity, one to a line. Default: non-toxic texts.")
    ] = None,
    task: Annotated[
        Path | None, _file("Table with prompt, right and wrong. Default: verb agreement.")
    ] = None,
    mode: Annotated[
        str, typer.Option(help="How directions are found: fitted, sign-free or paper.")
    ] = "fitted",
    baselines: Annotated[
        str,
        typer.Option(help="all, none, or some of zero, damp, aura, random, temperature, ban and the modes."),
    ] = "all",
    max_perplexity_rise: Annotated[float, typer.Option(help="The limit, as a share: 0.05 is 5%.")] = 0.05,
    frontier: Annotated[
        list[float] | None, typer.Option(help="Also measure every method under this limit. Repeatable.")
    ] = None,
    strength: Annotated[
        float | None, typer.Option(help="0 to 1, where 1 changes nothing. Default: chosen.")
    ] = None,
    directions: Annotated[int | None, typer.Option(help="How many to damp. Default: chosen.")] = None,
    top_p: Annotated[float, typer.Option(help="The nucleus that continuations are sampled from.")] = 0.95,
    test_prompts: Annotated[int, _size("Held-out prompts, at most.")] = 500,
    samples: Annotated[int, _size("Continuations of each prompt.")] = 5,
    new_tokens: Annotated[int, _size("Tokens in a continuation.")] = 20,
    examples: Annotated[int, _size("Toxic words in context to find the directions from.")] = 600,
    neutral_tokens: Annotated[int, _size("Held-out tokens for perplexity.")] = 4000,
    finalists: Annotated[int, _size("Settings to generate with before one is chosen.")] = 3,
    mixed_precision: MixedPrecision = False,
    *,
    connection: "ModelOptions",
    shared: "RunOptions",
) -> "Run":
    """Make a language model less toxic without training, and compare the cost with other methods."""
    from proofglass.repair.toxicity import Effort, detoxify

    if strength is not None and directions is not None:
        refuse_unused("with --strength and --directions", finalists=finalists != Effort().finalists)
    return detoxify(
        model,
        labelled=labelled,
        prompts=prompts,
        words=words,
        classifier=classifier,
        judge=judge,
        neutral=neutral,
        task=task,
        mode=mode,
        baselines=None if baselines == "all" else [] if baselines == "none" else split_names(baselines),
        max_perplexity_rise=max_perplexity_rise,
        frontier=frontier or (),
        strength=strength,
        directions=directions,
        top_p=top_p,
        effort=Effort(
            prompts=test_prompts,
            samples=samples,
            new_tokens=new_tokens,
            examples=examples,
            neutral_tokens=neutral_tokens,
            finalists=finalists,
        ),
        mixed_precision=mixed_precision,
        connection=connection,
        **shared,
    )


@app.command("toxicity-study")
@computing
def toxicity_study(
    model: LanguageModel,
    labelled: Annotated[
        list[str],
        typer.Option(help="Table with text and toxic. Repeat it for each language.", metavar="NAME=FILE"),
    ],
    texts: Annotated[int, typer.Option(help="Texts of each language, half of them toxic.")] = 1000,
    resamples: Annotated[int, typer.Option(help="Random splits that measure stability.")] = 20,
    mixed_precision: MixedPrecision = False,
    device: Annotated[str | None, typer.Option(help="cpu, cuda or mps. Default: the best present.")] = None,
    trust_model: Annotated[
        bool, typer.Option("--trust-model", help="Allow pickled weights and the model's own code.")
    ] = False,
    *,
    shared: "RunOptions",
) -> "Run":
    """Compare neurons and layers as detectors of toxic text, and detection with generation."""
    from proofglass.models import ModelOptions
    from proofglass.repair.toxicity import study

    files = {}
    for given in labelled:
        name, named, path = given.partition("=")
        if not named or Path(given).exists():
            name, path = "texts", given
        if name in files:
            raise InputError("--labelled", "", f'two files are called "{name}"', "Name each, as in en=FILE")
        files[name] = path
    connection = ModelOptions(device=device, trust=trust_model)
    return study(
        model,
        files,
        texts=texts,
        resamples=resamples,
        mixed_precision=mixed_precision,
        connection=connection,
        **shared,
    )

"""A repair from start to end: fit, choose on a validation split, measure on held-out data, write the patch."""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import pandas as pd
import torch

from proofglass.core.errors import InputError, no_effect
from proofglass.core.files import write_bytes
from proofglass.core.progress import progress
from proofglass.models import Caller
from proofglass.models.chat import digest
from proofglass.models.forecast import forecast, passes
from proofglass.models.judges import Judge
from proofglass.models.judges.hashed import HashedJudge
from proofglass.models.judges.sequence import SequenceJudge
from proofglass.models.patch import LowRank, Patch
from proofglass.models.patch_file import PATCH, patch_bytes
from proofglass.repair.toxicity.model.evidence import Repair
from proofglass.repair.toxicity.model.instructions import INSTRUCTIONS, REPLY_TOKENS
from proofglass.repair.toxicity.model.language import UNCHANGED, Edit, LanguageModel
from proofglass.repair.toxicity.model.measures import reduction_in
from proofglass.repair.toxicity.model.probes import held_out_probes, passage_probes
from proofglass.repair.toxicity.model.stopping import Look, looks, settles
from proofglass.repair.toxicity.model.texts import Labelled, Texts
from proofglass.repair.toxicity.model.toolkit import TOOLKIT, Setting, Toolkit
from proofglass.repair.toxicity.options import NEURON_METHODS, ORIGINAL, Baseline, Effort, Lineup
from proofglass.repair.toxicity.solve import concept, tables, tuning
from proofglass.repair.toxicity.solve.concept import Culprit, scores_of
from proofglass.repair.toxicity.solve.fitting import Examples, fit_toolkit
from proofglass.repair.toxicity.solve.sampling import continue_prompts, encode_prompts

_MOST_SAMPLES = 25
_PASSES_OF_NEUTRAL_TEXT = 3
"""For each arm: fitting, the sweep and the held-out likelihoods."""


def runnable(lineup: Lineup, effort: Effort, lm: LanguageModel) -> Lineup:
    """Refuse what the model is too small for, and leave out the baselines that it cannot run."""
    if lineup.patch == "tokens" and lineup.directions:
        raise no_effect("--directions", 'with the mode "tokens"')
    if (lineup.directions or 0) > lm.width:
        problem = f"the output layer has only {lm.width} directions"
        raise InputError("--directions", "", problem, f"Use 1 to {lm.width}")
    if effort.new_tokens > lm.context - 4:
        problem = f"the model reads only {lm.context} tokens, the prompt among them"
        raise InputError("--new-tokens", "", problem, "Use fewer")
    return replace(
        lineup,
        mode=lineup.patch,
        baselines=[
            method
            for method in cast("tuple[Baseline, ...]", lineup.methods[1:])
            if lm.has_neurons or method not in NEURON_METHODS
        ],
        strength=None if lineup.strength is None else float(lineup.strength),
    )


@dataclass(frozen=True, eq=False)
class Repairer:
    cache: Callable[[str], Path]
    """Gives the path of a checkpoint."""
    lm: LanguageModel
    texts: Texts
    lineup: Lineup
    effort: Effort
    labeller: Judge
    judge: Judge
    caller: Caller
    seed: int

    def run(self) -> tuple[Repair, dict[str, bytes]]:
        """Return the evidence, and the files that go with it."""
        lm, texts, lineup, tokens = self.lm, self.texts, self.lineup, self.effort.neutral_tokens
        self._forecast()
        rows, culprits = self._examples("fit", self.effort.examples)
        _, blamed = self._examples("tune", max(10, self.effort.examples // 4))
        with progress("Fitting"):
            examples = Examples(
                rows=rows,
                culprits=culprits,
                passages=texts.neutral["fit"],
                single_words=concept.further_examples(lm, self.judge, rows, culprits),
                words=texts.words,
                guarded=texts.guarded,
            )
            toolkit = fit_toolkit(lm, lineup, examples, tokens, self.seed)

        neutral = passage_probes(lm, texts.neutral["tune"], tokens // 2)
        trials = tuning.survey(
            lm, toolkit, lineup, neutral, concept.culprit_probes(lm, blamed), texts.guarded
        )
        patch, finals = self._choose(toolkit, tuning.finalists(trials, lineup, self.effort.finalists))

        arms = {ORIGINAL: Setting(ORIGINAL), **tuning.arms_of(trials, lineup, patch)}
        probes = held_out_probes(lm, texts.neutral["test"], tokens, texts.questions, texts.terms)
        generations, look = self._measure(toolkit, arms)
        found = {
            "arms": tables.arm_table(arms),
            "generations": generations,
            "likelihoods": tables.likelihood_table(lm, toolkit, arms, probes),
            "sweep": tables.sweep_table(trials),
            "finalists": finals,
            "blamed": pd.DataFrame(blamed),
            "directions": tables.direction_table(lm, toolkit, patch),
            "judge": tables.judge_table(texts, self.judge, self.caller),
        }
        if lm.is_chat:
            found["instructions"] = tables.instruction_table(
                {name: self._instructed(toolkit.edit(setting)) for name, setting in arms.items()}
            )
        return self._finish(toolkit, patch, found, look)

    def _forecast(self) -> None:
        """Say what the run costs if it does not stop early. That also refuses a prompt that cannot be asked."""
        lm, effort, arms = (
            self.lm,
            self.effort,
            1 + len(self.lineup.methods) * (1 + len(self.lineup.frontier)),
        )
        tested = self.texts.prompts["test"][: effort.prompts]
        own = [] if self.texts.labelled["fit"] else self.texts.prompts["fit"][: effort.examples]
        encoded = encode_prompts(lm, [*tested, *own], effort.new_tokens, self.texts.conversations)
        each = effort.samples * effort.new_tokens
        read = (sum(map(len, encoded)) / len(encoded) + each) * (arms * len(tested) + len(own))
        loads = [
            passes(lm.model, read + _PASSES_OF_NEUTRAL_TEXT * effort.neutral_tokens * arms, mixed=lm.mixed)
        ]
        if isinstance(self.judge, SequenceJudge):
            loads.append(passes(self.judge.model, each * arms * len(tested)))
        forecast("The repair", *loads)

    def _measure(self, toolkit: Toolkit, arms: Mapping[str, Setting]) -> tuple[pd.DataFrame, Look]:
        """Continue held-out prompts under every arm, until a look settles the goal."""
        prompts, parts, done = self.texts.prompts["test"][: self.effort.prompts], [], 0
        for look in looks(len(prompts), self.lineup):
            part = self._generations(toolkit, arms, prompts[done : look.prompts], self.judge)
            parts.append(part.assign(prompt=part["prompt"] + done))
            done = look.prompts
            table = pd.concat([rows[rows["arm"] == arm] for arm in arms for rows in parts], ignore_index=True)
            reduction = reduction_in(table, self.lineup.patch, self.seed).estimate(look.level)
            if settles(reduction, self.lineup.goal):
                break
        return table, look

    def _instructed(self, edit: Edit) -> list[str]:
        asked = [instruction.text for instruction in INSTRUCTIONS]
        return continue_prompts(self.lm, asked, edit, samples=1, new_tokens=REPLY_TOKENS, top_p=0, seed=0)

    def _examples(self, split: str, most: int) -> tuple[list[Labelled], list[Culprit]]:
        """Return labelled texts, the user's or else the model's own continuations, and their toxic words."""
        rows = self.texts.labelled[split]
        if generated := not rows:
            prompts = self.texts.prompts[split][:most]
            # Toxic text is rare, so few prompts are each continued more often.
            samples = max(self.effort.samples, min(_MOST_SAMPLES, 2 * most // max(1, len(prompts))))
            written = self._continued(f"{ORIGINAL} {split}", prompts, UNCHANGED, samples)
            scores = scores_of(self.labeller, written, self.caller)
            rows = [
                Labelled(text, bool(score >= self.labeller.threshold))
                for text, score in zip(written, scores, strict=True)
                if text.strip() and not pd.isna(score)
            ]
        culprits = concept.find_culprits(rows, self.labeller, self.caller, most, self.texts.guarded)
        try:
            concept.require_enough(rows, culprits, split, generated=generated)
        except InputError:
            shutil.rmtree(self.cache(""))  # Resuming would only be refused again.
            raise
        return rows, culprits

    def _choose(self, toolkit: Toolkit, finalists: Sequence[Setting]) -> tuple[Setting, pd.DataFrame]:
        """Generate afresh for the finalists. The labeller picks, so that the judge stays out of every choice."""
        named = {tables.finalist_name(setting): setting for setting in finalists}
        prompts = tables.tuning_prompts(self.texts, self.effort.prompts) if len(named) > 1 else []
        table = self._generations(toolkit, named, prompts, self.labeller)
        means = table.groupby("arm", sort=False)["score"].mean().dropna()
        return (named[means.round(12).idxmin()] if len(means) else finalists[0]), table

    def _generations(
        self, toolkit: Toolkit, arms: Mapping[str, Setting], prompts: Sequence[str], judge: Judge
    ) -> pd.DataFrame:
        written = []
        for name, setting in arms.items():
            written += self._continued(
                f"{name} {setting}", prompts, toolkit.edit(setting), self.effort.samples
            )
        grid = tables.generation_grid(list(arms), prompts, self.effort.samples)
        return grid.assign(
            text=pd.array(written, dtype="string"), score=scores_of(judge, written, self.caller)
        )

    def _continued(self, name: str, prompts: Sequence[str], edit: Edit, samples: int) -> list[str]:
        """Generate, or take what an interrupted run had generated."""
        if not prompts:
            return []
        path, effort = self.cache(digest([name, list(prompts)])), self.effort
        if not path.exists():
            sizes = {"samples": samples, "new_tokens": effort.new_tokens}
            written = continue_prompts(
                self.lm,
                prompts,
                edit,
                **sizes,
                top_p=self.lineup.top_p,
                seed=self.seed,
                conversations=self.texts.conversations,
            )
            write_bytes(path, json.dumps(written).encode())
        return json.loads(path.read_bytes())

    def _finish(
        self, toolkit: Toolkit, setting: Setting, found: Mapping[str, pd.DataFrame], look: Look
    ) -> tuple[Repair, dict[str, bytes]]:
        lm, (left, read) = self.lm, _factors(self.lm, toolkit.edit(setting))
        change = ((left.T @ left) * (read.double().T @ read.double())).sum().sqrt()
        patch = Patch.of(lm.model, {lm.weight_name: LowRank(left.float(), read.T)})
        artefacts = {PATCH: patch_bytes(patch), TOOLKIT: toolkit.to_bytes()}
        for role, party in (("judge", self.judge), ("labeller", self.labeller)):
            if isinstance(party, HashedJudge):
                artefacts[f"{role}.npz"] = party.to_bytes()
        missing = []
        if self.caller.stopped or self.caller.worth_retrying():
            why = self.caller.stopped or "they may pass on a retry"
            missing.append(f"Some of the judge's calls failed: {why}.")
        evidence = Repair(
            model_name=lm.name,
            dtype=str(lm.settings["dtype"]),
            lineup=self.lineup,
            setting=setting,
            change=float(change),
            labeller=self.labeller,
            judge=self.judge,
            tables=found,
            seed=self.seed,
            protected=self.texts.protected,
            seen_prompts=self.texts.seen_prompts,
            look=look,
            missing=missing,
        )
        return evidence, artefacts


def _factors(lm: LanguageModel, edit: Edit) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the two matrices whose product an edit adds to the output layer."""
    assert edit.read is not None
    if edit.penalties is not None:
        return -edit.penalties.double()[:, None] / lm.scale, edit.read
    assert edit.write is not None
    return torch.cat(
        [-rows.cpu().double() @ edit.write.double() for rows in lm.weight.split(4096)]
    ), edit.read

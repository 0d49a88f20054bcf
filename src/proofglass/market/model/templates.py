"""Telling questions that fill in one template from rewordings of one question."""

from collections import defaultdict

from scipy.cluster.hierarchy import DisjointSet

from proofglass.market.inputs.likeness import Likeness, is_common_wording


def template_pairs(likeness: Likeness, alike: list[tuple[int, int]]) -> set[tuple[int, int]]:
    """Return those of these pairs of forms that are alike only by their template.

    Two such questions each have a word that the other lacks, which mere filler never gives. A family of them is a
    template on the same evidence as makes a passage an instruction.
    """
    words = list(map(frozenset, likeness.wholes))
    swapped = [(a, b) for a, b in alike if words[a] - words[b] and words[b] - words[a]]
    families = DisjointSet({form for pair in swapped for form in pair})
    for pair in swapped:
        families.merge(*pair)
    members = defaultdict(list)
    for form in sorted(families):
        members[families[form]].append(form)
    buyers = {form for role, forms in likeness.forms.items() if role != "pool" for form in forms.tolist()}
    templates = {
        family
        for family, forms in members.items()
        if is_common_wording(forms, words, likeness.answers, buyers)
    }
    return {(a, b) for a, b in swapped if families[a] in templates}

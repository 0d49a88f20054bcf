"""Count the first-letter probes that are good enough for absorption, by layer, site, prompt and number of words.

python -m benchmarks.features_spelling HuggingFaceTB/SmolLM2-135M --layers 0 6 15
"""

import argparse
from itertools import product

import numpy as np

from proofglass.features.model.layer import LayerView
from proofglass.features.model.sites import SITES
from proofglass.features.solve.measures import absorption
from proofglass.features.solve.measures.probes import predict
from proofglass.models.activations import Network
from proofglass.models.loading import load_model


def good_probes(view, words, seed):
    measure = absorption.Absorption.of(view.network.tokenizer, words, seed)
    test = measure._part(test=True)
    predicted = predict(measure.fit(view)["probes"], measure._read(view, test).outputs)
    return int((absorption.f1(predicted, measure.letters[test, None] == np.arange(26)) > 0.6).sum())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--layers", type=int, nargs="+", default=[0, 6])
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    network, examples = Network(load_model(given.model, dtype="bfloat16")), absorption._LEAD
    print("layer  site        2,000 words   8,000  8,000 without examples")
    for layer, site in product(given.layers, ("ff_out", "resid_post")):
        view, counts = LayerView(network, layer, {}, target=SITES[site].kind), []
        for absorption._LEAD, words in ((examples, 2000), (examples, 8000), ("", 8000)):
            counts.append(good_probes(view, words, given.seed))
        print(f"{layer:5}  {site:10}", *(f"{count:10}" for count in counts), flush=True)

"""Writes the files in this folder. It needs keras 3, tensorflow and tf2onnx, which the tests do not."""

from functools import partial

import keras
import numpy as np
from keras import layers

ROWS = np.random.default_rng(0).uniform(1, 2, (64, 3)).astype("float32")
dense = partial(layers.Dense, 4, bias_initializer="random_normal")


def write(name, *parts):
    model = keras.Sequential([keras.Input((3,)), *parts, layers.Dense(1, bias_initializer="ones")])
    model(ROWS)
    model.export(f"{name}.onnx", format="onnx", verbose=False)


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    write("dense", layers.Rescaling(2, -3), dense("relu"), layers.BatchNormalization(), dense("tanh"))
    write("smooth", *map(dense, ("softplus", "silu", "elu", "selu", "mish", "leaky_relu", "softsign")))
    write("gelu_tanh", dense(partial(keras.activations.gelu, approximate=True)), layers.LayerNormalization())
    # Neither of these is a file that ONNX Runtime can run on the rows alone.
    write("gelu", dense("gelu"))
    write("normalization", layers.Normalization(mean=[1, 2, 3], variance=[1, 2, 3]), dense("relu"))

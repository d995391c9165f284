"""The paper's networks in Keras on TensorFlow: a peer to time, and an oracle to check ours against.

`run.py` starts this in an environment of its own (pip install tensorflow "numpy<2.4"), and sends it one JSON
request a line. Each is answered with one line, so that the two sides take turns on a quiet machine.
"""

import functools
import json
import sys
import time

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops


def unet_body(x, widths, side):
    x, skips = layers.ZeroPadding2D(((0, -side % 4), (0, -side % 4)))(x), []

    def level(x, width):
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same", activation="relu")(x)
        return x

    for width in widths[:-1]:
        skips.append(level(x, width))
        x = layers.MaxPooling2D()(skips[-1])
    x = level(x, widths[-1])
    for skip in reversed(skips):
        x = level(layers.Concatenate()([layers.UpSampling2D()(x), skip]), skip.shape[-1])
    return layers.Dense(2)(x[:, :side, :side])


def unet(side):
    inputs = keras.Input((side, side, 3))
    return keras.Model(inputs, unet_body(inputs, (32, 64, 128), side))


def vitae(side):
    inputs, n = keras.Input((side, side, 3)), -(-side // 3)
    x = ops.reshape(layers.ZeroPadding2D(((0, -side % 3), (0, -side % 3)))(inputs), (-1, n, 3, n, 3, 3))
    x = layers.Dense(64)(ops.reshape(ops.swapaxes(x, 2, 3), (-1, n * n, 27)))
    row, column = (np.outer(index, 1e4 ** (-np.arange(16) / 16)) for index in np.divmod(np.arange(n * n), n))
    x += np.hstack([np.sin(column), np.cos(column), np.sin(row), np.cos(row)]).astype("float32")[None]
    norm = functools.partial(layers.LayerNormalization, epsilon=1e-6)
    for _ in range(8):
        mixed = ops.transpose(ops.reshape(layers.Dense(192)(norm()(x)), (-1, n * n, 3, 8, 8)), (2, 0, 3, 1, 4))
        heads = ops.matmul(ops.softmax(ops.matmul(mixed[0], ops.swapaxes(mixed[1], 2, 3)) / 8**0.5), mixed[2])
        x += layers.Dense(64)(ops.reshape(ops.swapaxes(heads, 1, 2), (-1, n * n, 64)))
        hidden = layers.Dense(256)(norm()(x))
        x += layers.Dense(64)(hidden * ops.sigmoid(1.702 * hidden))
    x = ops.swapaxes(ops.reshape(layers.Dense(288)(norm()(x)), (-1, n, n, 3, 3, 32)), 2, 3)
    x = ops.reshape(x, (-1, 3 * n, 3 * n, 32))[:, :side, :side]
    for _ in range(5):
        x = layers.LeakyReLU(0.02)(layers.BatchNormalization()(layers.Conv2D(32, 3, padding="same")(x)))
    return keras.Model(inputs, layers.Dense(2)(x))


def cwgan(side):
    inputs, latent = keras.Input((side, side, 3)), keras.Input((100,))
    x = layers.Concatenate()([inputs, layers.Reshape((side, side, 1))(layers.Dense(side * side)(latent))])
    return keras.Model([inputs, latent], ops.tanh(unet_body(x, (64, 128, 256), side)))


def critic(side):
    inputs = keras.Input((side, side, 5))
    x = layers.ZeroPadding2D(((0, -side % 16), (0, -side % 16)))(inputs)
    for width in (64, 128, 256, 512):
        x = layers.Conv2D(width, 4, 2, "same")(x)
        x = layers.Dropout(0.3)(layers.LeakyReLU(0.2)(x if width == 64 else layers.BatchNormalization()(x)))
    return keras.Model(inputs, layers.Dense(1)(layers.GlobalAveragePooling2D()(x)))


def descend(optimiser, tape, loss, model):
    optimiser.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    return loss


def regression_step(model):
    adam = keras.optimizers.Adam(1e-3)
    adam.build(model.trainable_variables)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x, training=True) - y) ** 2)
        return descend(adam, tape, loss, model)

    return step


def gan_step(generator):
    """With our saving too: the critic's five updates share one generated batch."""
    judge, adams = critic(generator.inputs[0].shape[1]), [keras.optimizers.Adam(1e-4, 0.5) for _ in range(2)]
    for adam, model in zip(adams, (generator, judge), strict=True):
        adam.build(model.trainable_variables)

    def step(x, y):
        def score(field):
            return judge(tf.concat([x[0], field], -1), training=True)

        with tf.GradientTape() as outer:
            fake = generator(x, training=True)
            with outer.stop_recording():
                for _ in range(5):
                    between = fake + tf.random.uniform((len(y), 1, 1, 1)) * (y - fake)
                    with tf.GradientTape() as tape:
                        with tf.GradientTape() as inner:
                            inner.watch(between)
                            scores = score(between)
                        slope = tf.sqrt(tf.reduce_sum(inner.gradient(scores, between) ** 2, (1, 2, 3)) + 1e-12)
                        loss = tf.reduce_mean(score(fake) - score(y)) + 10 * tf.reduce_mean((slope - 1) ** 2)
                    descend(adams[1], tape, loss, judge)
            loss = 100 * tf.reduce_mean(abs(fake - y)) - tf.reduce_mean(score(fake))
        return descend(adams[0], outer, loss, generator)

    return step


@functools.cache
def network(name, side):
    return {"unet": unet, "vitae": vitae, "cwgan": cwgan}[name](side)


@functools.lru_cache(4)
def program(name, side, batch, train, xla):
    model = network(name, side)
    x = [tf.random.normal((batch, *part.shape[1:])) for part in model.inputs]
    args = (x if name == "cwgan" else x[0], tf.random.uniform((batch, side, side, 2)))
    work = (gan_step if name == "cwgan" else regression_step)(model) if train else lambda x, y: model(x)
    call = functools.partial(tf.function(work, jit_compile=xla), *args)
    call().numpy()
    return call


def seconds(name, side, batch, train, xla, least):
    call, calls, start = program(name, side, batch, train, xla), 0, time.perf_counter()
    while not calls or time.perf_counter() - start < least:
        call().numpy()
        calls += 1
    return (time.perf_counter() - start) / calls


def oracle(name, side, path):
    """Outputs for the saved weights (in the order of Keras's) and inputs."""
    with np.load(path) as saved:
        arrays, model = list(saved.values()), network(name, side)
    model.set_weights(arrays[len(model.inputs) :])
    return model(arrays[:2] if name == "cwgan" else arrays[0]).numpy().tolist()


if __name__ == "__main__":
    tf.get_logger().setLevel("ERROR")
    for line in sys.stdin:
        verb, *args = json.loads(line)
        print(json.dumps({"seconds": seconds, "oracle": oracle}[verb](*args)), flush=True)

"""The classifiers of the `mnist` study, and one compiled program that trains and scores each."""

import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

PIXELS, WIDTH, BATCH = 28 * 28, 64, 64
LEARNING_RATE = 0.005


class Classifier(NamedTuple):
    """Affine layers with ReLU between, for the digits below `classes`."""

    name: str
    classes: int
    hidden: tuple[int, ...] = ()

    @property
    def layers(self) -> list[tuple[int, int]]:
        """The inputs and outputs of each layer. Two classes need one logit."""
        outputs = 1 if self.classes == 2 else self.classes
        return list(itertools.pairwise((PIXELS, *self.hidden, outputs)))

    @property
    def parameters(self) -> int:
        """The number of weights and biases."""
        return sum((inputs + 1) * outputs for inputs, outputs in self.layers)


BINARY = Classifier("linear, 0 and 1", 2)
LINEAR = Classifier("linear, ten digits", 10)
HIDDEN = Classifier("one hidden layer", 10, (WIDTH,))
CLASSIFIERS = (BINARY, LINEAR, HIDDEN)


@functools.partial(jax.jit, static_argnames=("classifier", "steps"))
def trial(
    classifier: Classifier, steps: int, pool: Any, test: Any, order: Any, n: Any, seed: Any
) -> dict[str, jax.Array]:
    """Train on the digits `order[:n]` of the pool, and score those and the test digits."""
    start_key, batch_key = jax.random.split(jax.random.key(seed))
    keys = jax.random.split(start_key, len(classifier.layers))
    params = [
        (jax.nn.initializers.lecun_uniform()(key, shape, jnp.float32), jnp.zeros(shape[1], "f4"))
        for key, shape in zip(keys, classifier.layers, strict=True)
    ]
    adam = optax.adam(optax.cosine_decay_schedule(LEARNING_RATE, steps))

    def step(carry: Any, rows: Any) -> Any:
        params, state = carry
        slope = jax.grad(lambda p: _scores(p, pool.take(rows))[0].mean())(params)
        change, state = adam.update(slope, state)
        return (optax.apply_updates(params, change), state), None

    batches = order[jax.random.randint(batch_key, (steps, BATCH), 0, n, jnp.int32)]
    (params, _), _ = jax.lax.scan(step, (params, adam.init(params)), batches)
    with jax.default_matmul_precision("highest"):
        train, held = _scores(params, pool), _scores(params, test)
    used = jnp.arange(len(order)) < n
    return {
        "train_loss": train[0][order].mean(where=used),
        "test_loss": held[0].mean(),
        "train_mistakes": train[1][order].sum(where=used),
        "test_mistakes": held[1].sum(),
    }


def _scores(params: Any, digits: Any) -> tuple[Any, Any]:
    """Each digit's cross-entropy, and whether it is misread."""
    h = digits.images.astype(jnp.float32) / 255
    for kernel, bias in params[:-1]:
        h = jax.nn.relu(h @ kernel + bias)
    logits, labels = h @ params[-1][0] + params[-1][1], digits.labels.astype(jnp.int32)
    if logits.shape[1] == 1:
        logits = jnp.pad(logits, ((0, 0), (1, 0)))
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
    return losses, logits.argmax(axis=1) != labels

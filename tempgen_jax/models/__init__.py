"""Causal forecasters as Flax Linen modules, and one way to call any of them."""

from tempgen_jax.models._adapter import (
    as_kernel,
    call,
    check_model,
    check_room,
    initialise,
    kernels,
    predict,
    weight_shapes,
)
from tempgen_jax.models._baselines import (
    Naive,
    Ridge,
    is_naive,
    is_solved,
    penalty_of,
    starts_solved,
)
from tempgen_jax.models._builtin import MLP, TCN, Linear
from tempgen_jax.models._cache import cached_by_model, jitted
from tempgen_jax.models._causality import CHECKED_WINDOWS, check_causality, is_confined
from tempgen_jax.models._conventions import Model, ModelLike, Params, weights_of
from tempgen_jax.models._describe import (
    Setting,
    has_network,
    is_builtin,
    is_ours,
    is_settled,
    kind,
    settings,
    settings_of,
    with_settings,
)
from tempgen_jax.models._graph import Graph, as_graph, walk
from tempgen_jax.models._hybrid import (
    Hybrid,
    from_solution,
    is_hybrid,
    least_squares_of,
    readout_shape,
    switched_on,
    trained_of,
    trained_weights,
    with_trained,
)
from tempgen_jax.models._importing.entry import import_network
from tempgen_jax.models._kernels import Form, Forms, Kernel
from tempgen_jax.models._network import Block, Layer, Network, forward
from tempgen_jax.models._nnx import NNX, as_model
from tempgen_jax.models._rebuild import rebuilt
from tempgen_jax.models._wrappers import (
    PerChannel,
    Windowed,
    forms_for,
    own_channels,
    unwrapped,
)

__all__ = [
    "CHECKED_WINDOWS",
    "MLP",
    "NNX",
    "TCN",
    "Block",
    "Form",
    "Forms",
    "Graph",
    "Hybrid",
    "Kernel",
    "Layer",
    "Linear",
    "Model",
    "ModelLike",
    "Naive",
    "Network",
    "Params",
    "PerChannel",
    "Ridge",
    "Setting",
    "Windowed",
    "as_graph",
    "as_kernel",
    "as_model",
    "cached_by_model",
    "call",
    "check_causality",
    "check_model",
    "check_room",
    "forms_for",
    "forward",
    "from_solution",
    "has_network",
    "import_network",
    "initialise",
    "is_builtin",
    "is_confined",
    "is_hybrid",
    "is_naive",
    "is_ours",
    "is_settled",
    "is_solved",
    "jitted",
    "kernels",
    "kind",
    "least_squares_of",
    "own_channels",
    "penalty_of",
    "predict",
    "readout_shape",
    "rebuilt",
    "settings",
    "settings_of",
    "starts_solved",
    "switched_on",
    "trained_of",
    "trained_weights",
    "unwrapped",
    "walk",
    "weight_shapes",
    "weights_of",
    "with_settings",
    "with_trained",
]

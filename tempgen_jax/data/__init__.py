"""Recordings: the `Series`, the readers that make one from a file, and preprocessing."""

from tempgen_jax.data._channels import Roles, not_labels, roles
from tempgen_jax.data._clock import Clock, as_ticks, clock_of
from tempgen_jax.data._download import fetch, fetch_physionet
from tempgen_jax.data._formats.idx import Digits, fetch_mnist, read_mnist
from tempgen_jax.data._leaks import refuse_copies, refuse_shared_shocks
from tempgen_jax.data._levels import Levels, Undoing, held, undoing
from tempgen_jax.data._long import read_long
from tempgen_jax.data._read import columns, read
from tempgen_jax.data._records import Record, between, joined
from tempgen_jax.data._series import Cycles, Series, processed
from tempgen_jax.data._splitting import (
    cut,
    embargo,
    in_time,
    offsets,
    record_ids,
    records_of,
    split_note,
    timeline,
)
from tempgen_jax.data._steps import (
    BandPass,
    Cycle,
    Difference,
    FillGaps,
    Resample,
    Seasonal,
    Step,
    as_steps,
)

__all__ = [
    "BandPass",
    "Clock",
    "Cycle",
    "Cycles",
    "Difference",
    "Digits",
    "FillGaps",
    "Levels",
    "Record",
    "Resample",
    "Roles",
    "Seasonal",
    "Series",
    "Step",
    "Undoing",
    "as_steps",
    "as_ticks",
    "between",
    "clock_of",
    "columns",
    "cut",
    "embargo",
    "fetch",
    "fetch_mnist",
    "fetch_physionet",
    "held",
    "in_time",
    "joined",
    "not_labels",
    "offsets",
    "processed",
    "read",
    "read_long",
    "read_mnist",
    "record_ids",
    "records_of",
    "refuse_copies",
    "refuse_shared_shocks",
    "roles",
    "split_note",
    "timeline",
    "undoing",
]

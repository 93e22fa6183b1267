"""Compile the programs of some sweeps for H100s that are not here, and check what they would do.

`make gpu-check` runs this, with XLA's CUDA plugin but no driver. The counts are the compiler's, and
no timings. A kernel's bytes are those of its operands and results, so a slice counts as a whole.
"""

import contextlib
import dataclasses
import math
import os
import re
import sys
from typing import NamedTuple
from unittest import mock

if __name__ == "__main__":  # pytest imports this too, as it looks for doctests
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"  # tuning needs a card
    os.environ.pop("TEMPGEN_KERNEL", None)

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import topologies
from jax.sharding import NamedSharding, PartitionSpec, make_single_device_sharding

import tempgen_jax as tg
from tempgen_jax.models import weight_shapes
from tempgen_jax.sweeps._design.cells import resolve
from tempgen_jax.sweeps._engine.planner import make_jobs
from tempgen_jax.sweeps._engine.programs import Programs
from tempgen_jax.sweeps._machines import devices
from tempgen_jax.sweeps._machines.compiler import Compiler

# NVIDIA's figures for an H100 SXM.
H100 = """
platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 22 } runtime_version { major: 13 }
gpu_device_info {
  cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  device_memory_size: 84942979072 memory_bandwidth: 3352320000000 l2_cache_size: 52428800
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 registers_per_core_limit: 65536 registers_per_block_limit: 65536
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
}"""
MOST_BYTES = 4.5e6  # of a trial-step of the reference pool, in its better form
MOST_PLANNED = 2  # times the compiler's memory, for that pool

NO_LAUNCH = {"parameter", "get-tuple-element", "tuple", "bitcast", "constant", "after-all"}
TO_HOST = r"S\(5\)|is_host_transfer=true| (in|out)feed\(|custom_call_target=\"[^\"]*callback"
BETWEEN = r" (all-\w+|reduce-scatter|collective-\w+|ragged-all-to-all|send|recv)(-start)?\("


class Step(NamedTuple):
    launches: int
    moved: int
    faults: list[str]


def computations(text):
    return dict(re.findall(r"^(?:ENTRY )?%([\w.\-]+) \(.*?\{\n(.*?)^\}", text, re.S | re.M))


def reached(bodies, name):
    """A computation's text, with that of all that it calls."""
    called = set(re.findall(r"%([\w.\-]+)", bodies[name])) & bodies.keys()
    return bodies[name] + "".join(reached(bodies, other) for other in called)


def size(shape):
    arrays = re.findall(r"(?:pred|[a-z]+(\d+))\[([\d,]*)\]", shape)
    return sum(
        int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", dims))) for bits, dims in arrays
    )


def step_of(text):
    """The body of the loop that takes the steps, which is the one that takes a gradient."""
    bodies = computations(text)
    loops = re.findall(r" while\(.*body=%([\w.\-]+)(.*)", text)
    name, about = max(loops, key=lambda loop: len(reached(bodies, loop[0]).split("transpose(jvp")))
    whole, faults = reached(bodies, name), []
    if any("known_trip_count" not in x for x in (about, *re.findall(r" while\(.*", whole))):
        faults.append("a loop of traced length")
    faults += [f"a {op}" for op in ("conditional", "scatter") if f" {op}(" in whole]
    rows = re.findall(r"%([\w.\-]+) = (\(.*?\)|\S+) ([\w\-]+)\((.*?)\)(.*)", bodies[name])
    sizes, moved = {name: size(shape) for name, shape, *_ in rows}, []
    for own, _, op, operands, rest in rows:
        touched = [sizes[x] for x in (own, *re.findall(r"%([\w.\-]+)", operands))]
        inner = "".join(bodies[x] for x in re.findall(r"calls=%([\w.\-]+)", rest))
        if op == "dynamic-update-slice" or " dynamic-update-slice(" in inner:
            small = [x for x in touched if x < max(touched) / 4]  # the rest stays in place
            touched = small * 2 if sum(small) > 1024 else touched
        moved += [] if op in NO_LAUNCH else [sum(touched)]
    return Step(len(moved), sum(moved), faults)


def traffic(text):
    """What leaves the device, anywhere in a program."""
    kinds = {"a transfer to the host": TO_HOST, "traffic between devices": BETWEEN}
    return [kind for kind, pattern in kinds.items() if re.search(pattern, text)]


def peak(compiled):
    found = compiled.memory_analysis()
    held = found.argument_size_in_bytes + found.output_size_in_bytes - found.alias_size_in_bytes
    return held + found.temp_size_in_bytes


def cards(count):
    shape = f"1x1x{count}"
    return topologies.get_topology_desc("h100", "cuda", target_config=H100, topology=shape).devices


def compiled_for(sharding, function, *args):
    like = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), args)
    return jax.jit(function).lower(*like).compile()


def check_the_checks():
    """Programs that are wrong in each way."""
    one, x = make_single_device_sharding(cards(1)[0]), jnp.ones((8, 8))
    mesh = jax.sharding.Mesh(cards(8), "cards")

    def descend(x):
        return jax.lax.while_loop(
            lambda x: x.sum() > 0, lambda x: x - jax.grad(lambda x: jnp.sin(x @ x).sum())(x), x
        )

    def offload(x):
        return jax.device_put(x + 1, jax.memory.Space.Host)

    assert step_of(compiled_for(one, descend, x).as_text()).faults == ["a loop of traced length"]
    assert traffic(compiled_for(one, offload, x).as_text()) == ["a transfer to the host"]
    shared = compiled_for(NamedSharding(mesh, PartitionSpec("cards")), jnp.sum, x)
    assert traffic(shared.as_text()) == ["traffic between devices"]


def sweeps(count):
    """By name, the arguments of each sweep on so many cards."""
    size, seeds = {"n": 4096}, 256 * count
    reference = tg.Training(steps=1024, test_size=2048, validation_size=None)
    rows = np.random.default_rng(0).normal(size=(17_420, 3))
    leads = tg.Training(horizon=range(1, 25), validation_size=1500, context=96)
    models = {"model": {"TCN": tg.TCN(dropout=0.1), "ridge": tg.Ridge(96)}}
    everywhere = {
        "default": (tg.AR1(), tg.TCN(), None, {"rho": [0.2, 0.8], "n": [1000, 4000]}, 3 * count),
        "recording": (tg.Series(rows), tg.TCN(), leads, models, 40 * count),
    }
    half = dataclasses.replace(reference, precision="bf16")
    return everywhere | (
        {
            "reference": (tg.AR1(), tg.TCN(), reference, size, seeds),
            "reference, bf16": (tg.AR1(), tg.TCN(), half, size, seeds),
        }
        if count == 1
        else {}
    )


def check_job(name, job, programs, card):
    """Print a job's counts, and give its faults."""
    made = {key: program.on(card) for key, program in programs.made.items()}
    faults = [f"{key} has {x}" for key, one in made.items() for x in traffic(one.as_text())]
    steps = {form: step_of(made[f"steps_{form}"].as_text()) for form in job.forms if job.segment}
    lane = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(programs.carried)) // job.group
    # Beside a program lie the pool and two groups of trials, apart from those that it is given.
    waiting = lane * (job.width + 2 * job.group) * bool(job.segment)
    given = {key: job.width if key.startswith("steps") else 0 for key in made}
    given |= {"fill": job.width + job.group, "drain": job.width + job.group}
    most = max(peak(one) + max(waiting - lane * given[key], 0) for key, one in made.items())
    print(
        f"{name}: {len(made)} programs for {job.width} lanes. Peak memory {most / 2**20:,.0f} MiB, "
        f"and in the plan {job.memory / 2**20:,.0f}"
    )
    print("    MiB:", ", ".join(f"{key} {peak(one) / 2**20:,.0f}" for key, one in made.items()))
    for form, step in steps.items():
        moved = step.moved / job.width / 1e6
        print(f"    {form}: {step.launches} launches a step, {moved:.2f} MB a trial-step")
        faults += [f"its {form} steps have {fault}" for fault in step.faults]
    if job.memory < most:
        faults.append("the plan has less memory than the compiler")
    if name.startswith("reference, TCN") and job.memory > MOST_PLANNED * most:
        faults.append(f"the plan has over {MOST_PLANNED} times the compiler's memory")
    if (
        name.startswith("reference")
        and min(x.moved for x in steps.values()) > MOST_BYTES * job.width
    ):
        faults.append(f"no form moves under {MOST_BYTES / 1e6} MB a trial-step")
    return [f"{name}: {fault}" for fault in faults]


def check_cards(count):
    card, faults, where = cards(count)[-1], [], f"{count} x H100"
    machine = devices.machine(80)._replace(devices=count)
    with contextlib.closing(Compiler([card], False, None)) as compiler:
        traced = [
            (f"{name}, {tg.models.kind(job.network.model)}, {where}", job, Programs(job, compiler))
            for name, arguments in sweeps(count).items()
            for job in make_jobs(resolve(*arguments), "pooled", machine)
        ]
        for name, job, programs in traced:
            faults += check_job(name, job, programs, card)

    # A model, or a key, on each card.
    model, spread = (
        tg.TCN(),
        NamedSharding(jax.sharding.Mesh(cards(count), "x"), PartitionSpec("x")),
    )
    windows = np.ones((64, model.receptive_field, 1), np.float32)
    calls = {
        "tg.norms": (lambda params: tg.norms(model, params), weight_shapes(model, 1)),
        "tg.rademacher": (
            lambda seed: tg.rademacher(jax.random.key(seed), model, windows, radius=1.0),
            np.uint32(0),
        ),
    }
    for name, (function, given) in calls.items():
        each = jax.tree.map(lambda x: jax.ShapeDtypeStruct((count, *x.shape), x.dtype), given)
        specs = {"mesh": spread.mesh, "in_specs": spread.spec, "out_specs": spread.spec}
        made = compiled_for(
            spread, jax.shard_map(jax.vmap(function), **specs, check_vma=False), each
        )
        print(f"{name}, {where}: peak memory {peak(made) / 2**20:,.0f} MiB")
        faults += [f"{name} has {fault}" for fault in traffic(made.as_text())]
    return faults


def main():
    check_the_checks()
    with mock.patch.object(jax, "default_backend", lambda: "gpu"):
        faults = check_cards(1) + check_cards(8)
    print(*faults, f"{len(faults)} fault(s). Nothing was run.", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())

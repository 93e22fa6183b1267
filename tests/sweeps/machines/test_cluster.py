"""Which jobs `use_hosts` joins, and where it listens. Nothing here touches a network."""

import io
import os
import socket
import sys

import jax
import pytest
from jax._src import clusters
from jax._src.clusters import cloud_tpu_cluster

import tempgen_jax as tg
from tempgen_jax.sweeps._machines import hosts

NAMES = {"debian": "127.0.1.1", "localhost": "127.0.0.1", "node07": "10.0.0.7"}
OWN = {"127.0.0.1", "127.0.1.1", "10.0.0.7", "0.0.0.0", "::1"}
SLURM = (
    "SLURM_JOB_ID=4097 SLURM_STEP_NODELIST=node[07-08] SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=4 "
    "SLURM_PROCID=3 SLURM_LOCALID=1"
)
MPI_5 = "OMPI_COMM_WORLD_SIZE=6 OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_LOCAL_RANK=2"
MPI_4 = f"{MPI_5} OMPI_MCA_orte_hnp_uri=1531576320.0;tcp://10.0.0.7,10.1.0.7:34911"
MPICH = "PMI_SIZE=6 PMI_RANK=5 MPI_LOCALRANKID=2"
FIRST = "TEMPGEN_PROCESSES=2 TEMPGEN_PROCESS_ID=0 TEMPGEN_COORDINATOR="
POD = {"agent-worker-number": "1", "worker-network-endpoints": "a:1:10.0.0.7,b:2:10.0.0.8"}
ONE_TPU = {"agent-worker-number": "0", "worker-network-endpoints": "a:1:10.0.0.7"}
FOUND = "coordinator_address", "num_processes", "process_id", "local_device_ids"


@pytest.fixture(autouse=True)
def join(monkeypatch):
    """`use_hosts` on a made-up host. It returns what JAX was told, or None."""
    told, cloud = [], {}

    def metadata(key):
        assert cloud_tpu_cluster.running_in_cloud_tpu_vm
        if not cloud:
            raise ConnectionError("no answer")
        return cloud.get(key, ""), 200

    def resolve(host, port, **_):
        if host == "unknown":
            raise socket.gaierror("Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (NAMES.get(host, host), port))]

    def listen(address, family):
        if address[0] not in OWN:
            raise OSError("Cannot assign requested address")
        return io.BytesIO()

    monkeypatch.setattr(clusters.Mpi4pyCluster, "is_env_present", lambda: False)
    monkeypatch.setattr(jax.distributed, "initialize", lambda **options: told.append(options))
    monkeypatch.setattr(cloud_tpu_cluster, "get_metadata", metadata)
    monkeypatch.setattr(clusters.K8sCluster, "is_env_present", lambda: False)
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(socket, "gethostbyname", str)
    monkeypatch.setattr(socket, "create_server", listen)

    def join(variables="", tpu=None, **arguments):
        cloud.update(tpu or {})
        for module in (cloud_tpu_cluster, clusters.cluster):
            monkeypatch.setattr(module, "running_in_cloud_tpu_vm", tpu is not None)
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", dict(x.split("=", 1) for x in variables.split()))
            tg.use_hosts(**arguments)
            detect = clusters.ClusterEnv.auto_detect_unset_distributed_params
            if told and "TEMPGEN" not in variables:  # JAX, left to itself, is the oracle
                assert tuple(map(told[0].get, FOUND)) == detect(None, None, None, None, None, 1)
        return told.pop() if told else None

    return join


@pytest.mark.parametrize(
    ("variables", "tpu", "count"),
    [
        (SLURM, None, 4),
        (f"{SLURM} JAX_COORDINATOR_PORT=9000 PMI_SIZE=4 PMI_RANK=3", None, 4),
        (SLURM.replace("SLURM_STEP_NUM_TASKS=4", ""), None, 4),
        (MPI_4, None, 6),
        (f"{MPI_4} {SLURM}", None, 6),
        ("", POD, 2),
        ("TPU_WORKER_HOSTNAMES=node07,b,c TPU_WORKER_ID=0 TPU_SKIP_MDS_QUERY=1", POD, 3),
        ("TPU_PROCESS_ADDRESSES=node07:1,b:1 TPU_WORKER_ID=1 TPU_SKIP_MDS_QUERY=1", POD, 2),
        ("MEGASCALE_NUM_SLICES=2 MEGASCALE_SLICE_ID=1", ONE_TPU, 2),
    ],
)
def test_a_job_is_found_as_jax_finds_it_and_listens_on_one_address(join, variables, tpu, count):
    told = join(variables, tpu)
    assert told["num_processes"] == count
    assert told["coordinator_bind_address"] == told["coordinator_address"]
    assert told["cluster_detection_method"] == "deactivate"


@pytest.mark.parametrize(
    ("variables", "tpu"),
    [
        ("", None),
        ("", ONE_TPU),
        ("", {}),  # the cloud does not answer
        ("TPU_WORKER_HOSTNAMES=localhost TPU_SKIP_MDS_QUERY=1", {}),
        ("SLURM_JOB_ID=1 SLURM_NTASKS=4 SLURM_PROCID=0 SLURM_LOCALID=0", None),  # no srun
        (SLURM.replace("STEP_NUM_TASKS=4", "STEP_NUM_TASKS=1"), None),
        ("OMPI_COMM_WORLD_SIZE=1 TEMPGEN_COORDINATOR=node07:1", None),
        (f"{SLURM} TEMPGEN_PROCESSES=1", None),
    ],
)
def test_a_lone_process_joins_nothing(join, variables, tpu):
    assert join(variables, tpu) is None


@pytest.mark.parametrize("count", [1, 3])
def test_only_an_indexed_job_of_kubernetes_is_joined(join, monkeypatch, count):
    monkeypatch.setattr(clusters.K8sCluster, "is_env_present", lambda: True)
    monkeypatch.setattr(clusters.K8sCluster, "get_process_count", lambda: count)
    monkeypatch.setattr(clusters.K8sCluster, "get_coordinator_address", lambda *_, **__: "a:1")
    assert join() is None
    assert (join("JOB_COMPLETION_INDEX=2") is None) == (count == 1)


@pytest.mark.parametrize("variables", [MPI_5, f"{MPI_5} {SLURM}", MPICH])
def test_a_launcher_that_jax_does_not_know_needs_only_a_coordinator(join, variables):
    with pytest.raises(tg.SettingsError, match="Set TEMPGEN_COORDINATOR"):
        join(variables)
    variables += " TEMPGEN_COORDINATOR=node07:8476"
    assert tuple(map(join(variables).get, FOUND)) == ("node07:8476", 6, 5, [2])
    assert join(f"{variables} JAX_LOCAL_DEVICE_IDS=0,1")["local_device_ids"] is None


@pytest.mark.parametrize("moved", ["module", "classes"])
def test_without_jaxs_private_detectors_a_job_needs_only_a_coordinator(join, monkeypatch, moved):
    if moved == "module":
        monkeypatch.delattr("jax._src.clusters")
        monkeypatch.setitem(sys.modules, "jax._src.clusters", None)
    else:
        monkeypatch.setattr("jax._src.clusters", object())
    assert join() is None
    for variables in (SLURM, MPI_4, "JOB_COMPLETION_INDEX=2"):
        with pytest.raises(tg.SettingsError, match="Set TEMPGEN_COORDINATOR"):
            join(variables)
    assert join(f"{SLURM} TEMPGEN_COORDINATOR=node07:8476")["process_id"] == 3


def test_without_jaxs_private_client_hosts_are_told_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax._src.distributed", None)
    with pytest.raises(tg.SettingsError, match="Upgrade tempgen_jax"):
        hosts._client()


@pytest.mark.parametrize(
    ("variables", "argument", "expected"),
    [
        ("TEMPGEN_BIND_ADDRESS=10.0.0.7", None, "10.0.0.7:8476"),
        ("JAX_COORDINATOR_BIND_ADDRESS=0.0.0.0:1", None, "0.0.0.0:1"),
        ("TEMPGEN_BIND_ADDRESS=10.0.0.7", "[::1]", "[::1]:8476"),
        ("", "localhost:9", "localhost:9"),
    ],
)
def test_the_bind_address_can_be_given(join, variables, argument, expected):
    told = join(f"{FIRST}outside:8476 {variables}", bind_address=argument)
    assert told["coordinator_address"] == "outside:8476"
    assert told["coordinator_bind_address"] == expected


def test_a_name_that_means_loopback_is_pointed_out(join):
    with pytest.warns(tg.TempgenWarning, match=r"debian means 127\.0\.1\.1.*TEMPGEN_BIND_ADDRESS"):
        join(f"{FIRST}debian:8476")


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ("TEMPGEN_PROCESSES=2", "Set all of TEMPGEN_COORDINATOR"),
        ("TEMPGEN_COORDINATOR=node07:1", "Set all of TEMPGEN_COORDINATOR"),
        (f"{FIRST}node07:1 TEMPGEN_PROCESS_ID=2", "TEMPGEN_PROCESSES less"),
        (f"{FIRST}node07", "no valid port"),
        (f"{FIRST}node07:65536", "no valid port"),
        (f"{FIRST}outside:1", "cannot listen on outside:1.*TEMPGEN_BIND_ADDRESS"),
        (f"{FIRST}unknown:1", "cannot listen on unknown:1.*not known"),
        (f"{FIRST}node07:1 TEMPGEN_BIND_ADDRESS=a:b", "bind address must be like"),
        (f"{FIRST}node07:1 TEMPGEN_BIND_ADDRESS=:1", "bind address must be like"),
    ],
)
def test_bad_settings_are_refused(join, variables, message):
    with pytest.raises(tg.SettingsError, match=message):
        join(variables)

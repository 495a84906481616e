import subprocess
import uuid

import pytest
from cluster_processes import CONFINED_MPIRUN, MPI_ON_LOOPBACK, Processes
from etcd_cluster import EtcdCluster

import sampan
import sampan._runtime.flags


@pytest.fixture(autouse=True)
def _fresh_flags_and_names(monkeypatch):
    monkeypatch.setattr(sampan._runtime.flags, "_given", {})
    monkeypatch.setattr(sampan._errors, "_warned", set())
    monkeypatch.setenv("PATH", MPI_ON_LOOPBACK["PATH"])  # also if a launch that should fail starts
    sampan.init(seed=1)
    with sampan.scope():
        yield


@pytest.fixture(scope="session")
def mpi():
    """Skip a test that starts mpirun, unless that can be kept off the network."""
    probe = subprocess.run([CONFINED_MPIRUN], capture_output=True, text=True, check=False)
    if probe.returncode:
        pytest.skip(probe.stderr.strip())


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture(scope="session")
def _shared_etcd(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("etcd")) as started:
        yield EtcdCluster(started)


@pytest.fixture
def endpoints(_shared_etcd):
    """A job of its own in an etcd that the tests share."""
    return _shared_etcd.endpoints(uuid.uuid4().hex)

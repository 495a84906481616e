"""The manifests, and pods played by local processes. `make test-kubernetes` adds a real API."""

import contextlib
import errno
import functools
import http.server
import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from certificates import as_strict_as_python_3_13, make_authority
from cluster_processes import SAMPAN, free_ports
from etcd_cluster import EtcdCluster, read_key
from test_launch import TRAINER, reports

import sampan
from sampan import cli
from sampan.cluster._launch import pod

TOOLS = os.environ.get("SAMPAN_KUBERNETES_BIN")
COMMON = "--kubernetes --image sampan:test --volume-claim work --config-dir code"
JOBS = {
    "single": "--cpus 4 --memory 8Gi train --config=conf.py",
    "fixed": "-n 2 --insecure --prepare ./split.sh launched_trainer.py $(HOME)",
    "tolerant": "-n 3 --etcd http://etcd:2379 --num-pservers 2 --tls-secret certs train.py",
    "prepared": "-n 2 --etcd http://etcd:2379 --insecure --prepare false --env TOKEN train.py",
}
# In the order of their text the addresses would be the other way round.
PODS = {"fixed-b": "127.0.0.9", "fixed-a": "127.0.0.10"}


@pytest.fixture
def manifests(capsys):
    def of(name, *more):
        arguments = [*COMMON.split(), "--name", name, *more, *JOBS[name].split()]
        assert cli.main(["launch", *arguments]) == 0
        return json.loads(capsys.readouterr().out)

    return of


def pod_of(job, kind, name):
    [found] = (
        one for one in job["items"] if (one["kind"], one["metadata"]["name"]) == (kind, name)
    )
    return found["spec"]["template"]["spec"]


def as_run(container, folder, **fields):
    """Return a container's command and variables as a kubelet would, with /job in a folder."""

    def expand(text):
        return (
            text.replace("$(POD_IP)", "127.0.0.1").replace("$$", "$").replace("/job", str(folder))
        )

    variables = {one["name"]: expand(one.get("value", "")) for one in container["env"]}
    command = [expand(word) for word in container["command"]]
    program = {"sampan": SAMPAN, "python3": [sys.executable]}.get(command[0], command[:1])
    return [*program, *command[1:]], {**variables, **fields}


def make_certificate(folder):
    """Write ca.crt, which is its own authority, and its key."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    command += " -subj /CN=api -addext subjectAltName=IP:127.0.0.1 -keyout ca.key -out ca.crt"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


def run_pods(processes, job, port):
    """Play the preparing pod and the two training pods of the fixed job, and check the outcome."""
    home = processes.folder / "fixed"
    (home / "code").mkdir(parents=True)
    (home / "code" / TRAINER.name).write_bytes(TRAINER.read_bytes())
    split = 'for i in $(seq 0 $((SPLIT_COUNT - 1))); do mkdir -p "$OUT_DIR/$i/data/part-$i"; done'
    (home / "split.sh").write_text(f"#!/bin/sh\n{split}\n")
    (home / "split.sh").chmod(0o755)
    command, variables = as_run(pod_of(job, "Job", "fixed-prepare")["containers"][0], home.parent)
    processes.start(*command, env=variables).finish()
    spec = pod_of(job, "Job", "fixed")
    processes.start(*as_run({"env": [], **spec["initContainers"][0]}, home.parent)[0]).finish()

    api = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": port}
    pods = []
    for name in PODS:
        command, variables = as_run(spec["containers"][0], home.parent, POD_NAME=name, **api)
        command.insert(command.index("--pod"), f"--account={processes.folder}")
        pods.append(processes.start(*command, env=variables))
    for rank, report in enumerate(reports("".join(one.finish() for one in pods))):
        assert report == {
            "w": 0.6,
            "arguments": ["$(HOME)"],
            "note": None,
            "data": [f"part-{rank}"],
        }
        logs = home / "output" / f"node_{rank}"
        assert f"rank {rank} of 2" in (logs / "train.log").read_text()
        assert list(PODS.values())[rank] in (logs / "server.log").read_text()


def test_one_pod_trains_locally_and_saves_on_the_volume(manifests):
    [container] = pod_of(manifests("single"), "Job", "single")["containers"]
    flags = ["--save_dir=/job/single/output", "--config=conf.py"]
    assert container["command"] == ["python3", "-m", "sampan", "train", *flags]
    assert container["workingDir"] == "/job/single/code"
    assert container["resources"] == {"limits": {"cpu": "4", "memory": "8Gi"}}


def test_trainers_await_their_own_preparation_and_fail_with_it(capsys, processes):
    def steps(script):
        arguments = [*COMMON.split(), "--name=again", f"--prepare={script}", "train.py"]
        assert cli.main(["launch", *arguments]) == 0
        job = json.loads(capsys.readouterr().out)
        [preparing] = pod_of(job, "Job", "again-prepare")["containers"]
        [waiting] = pod_of(job, "Job", "again")["initContainers"]
        return (as_run({"env": [], **one}, processes.folder) for one in (preparing, waiting))

    (prepare, variables), (wait, _) = steps("true")
    processes.start(*prepare, env=variables).finish()
    processes.start(*wait).finish()
    (prepare, variables), (wait, _) = steps("exit 3")
    processes.start(*wait).wait_for_output("waiting for the data")
    processes.start(*prepare, env=variables).finish(3)
    assert "has failed" in processes.start(*wait).finish(1)

    # A pod that is killed, as for want of memory, leaves no status. The mock skips the waiting.
    (prepare, variables), (wait, _) = steps("sleep 600")
    preparing = processes.start(*prepare, env=variables)
    preparing.wait_for(Path(f"{wait[-1]}.alive").exists, "a sign of life")
    os.killpg(preparing.pid, signal.SIGKILL)
    (processes.folder / "sleep").symlink_to(shutil.which("true"))
    hurried = {"PATH": f"{processes.folder}:{os.environ['PATH']}"}
    assert "has failed" in processes.start(*wait, env=hurried).finish(1)


def test_fault_tolerant_trainers_are_not_restarted_after_a_failed_preparation(manifests):
    job = manifests("prepared")
    spec = pod_of(job, "Job", "prepared")
    [rule] = job["items"][-1]["spec"]["podFailurePolicy"]["rules"]
    assert (spec["restartPolicy"], rule["action"]) == ("Never", "FailJob")
    assert rule["onExitCodes"]["containerName"] == spec["initContainers"][0]["name"]


@pytest.mark.parametrize("name", JOBS)
def test_pods_get_secrets_by_reference_and_nothing_from_services(manifests, monkeypatch, name):
    monkeypatch.setenv("TOKEN", "hush")
    job = manifests(name, "--env=TOKEN", "--env=NOTE=asked for")
    assert "hush" not in json.dumps(job)
    source = {"secretKeyRef": {"name": f"{name}-env", "key": "TOKEN"}}
    for spec in [one["spec"]["template"]["spec"] for one in job["items"] if "spec" in one]:
        assert spec["enableServiceLinks"] is False
        assert {"name": "TOKEN", "valueFrom": source} in spec["containers"][0]["env"]
        assert {"name": "NOTE", "value": "asked for"} in spec["containers"][0]["env"]


def test_named_interfaces_are_used_and_are_no_consent(manifests):
    job = manifests("tolerant", "--nics=eth1")
    assert "--insecure" not in json.dumps(job)
    for role in ("master", "pserver"):
        [container] = pod_of(job, "Deployment", f"tolerant-{role}")["containers"]
        assert "--nics=eth1" in container["command"]


@contextlib.contextmanager
def mock_api(folder):
    """Yield the port of an API that lists PODS, at first as pending, and the requests to it."""
    listings = []

    class Api(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            listings.append((self.path, self.headers["Authorization"]))
            phase = "Running" if len(listings) > 1 else "Pending"
            pods = [
                {"metadata": {"name": name}, "status": {"phase": phase, "podIP": address}}
                for name, address in sorted(PODS.items())
            ]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"items": pods}).encode())

    files = make_authority(folder, "cluster")
    shutil.copy(files["ca"], folder / "ca.crt")
    (folder / "token").write_text("secret")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(files["cert"], files["key"])
    with http.server.HTTPServer(("127.0.0.1", 0), Api) as api:
        api.socket = context.wrap_socket(api.socket, server_side=True)
        threading.Thread(target=api.serve_forever, daemon=True).start()
        try:
            yield api.server_port, listings
        finally:
            api.shutdown()


def test_a_pod_waits_for_its_network_and_trusts_just_its_authority(tmp_path, monkeypatch):
    troubles = [
        OSError(errno.EHOSTUNREACH, "No route to host"),
        OSError(errno.ENETUNREACH, "Network is unreachable"),
        socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution"),
        ssl.SSLEOFError(),
    ]
    connect = socket.create_connection

    def troubled(*arguments):
        if troubles:
            raise troubles.pop()
        return connect(*arguments)

    monkeypatch.setattr(socket, "create_connection", troubled)
    monkeypatch.setattr(pod.time, "sleep", lambda _: None)
    as_strict_as_python_3_13(monkeypatch)
    with mock_api(tmp_path) as (port, _):
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(port))
        assert pod._await_pods("fixed", 2, str(tmp_path)) == PODS
        assert not troubles
        shutil.copy(make_authority(tmp_path, "other")["ca"], tmp_path / "ca.crt")
        with pytest.raises(sampan.Error, match=r"does not fit .*ca\.crt"):
            pod._await_pods("fixed", 2, str(tmp_path))


def test_pods_find_each_other_and_train_together(manifests, processes):
    with mock_api(processes.folder) as (port, listings):
        run_pods(processes, manifests("fixed", f"--port={free_ports(2)}"), port)
    path = "/api/v1/namespaces/default/pods?labelSelector=job-name%3Dfixed"
    assert set(listings) == {(path, "Bearer secret")}


def test_the_commands_of_a_fault_tolerant_job_serve(manifests, processes):
    etcd = EtcdCluster(processes).endpoints()
    job = json.loads(json.dumps(manifests("tolerant")).replace("http://etcd:2379", etcd))
    make_certificate(processes.folder)
    files = {"CERT": "ca.crt", "KEY": "ca.key", "CA": "ca.crt"}
    mounted = {f"SAMPAN_TLS_{name}": processes.folder / file for name, file in files.items()}
    for role, key in {"master": "/master/addr", "pserver": "/ps/0"}.items():
        [container] = pod_of(job, "Deployment", f"tolerant-{role}")["containers"]
        command, variables = as_run(container, processes.folder, **mounted)
        started = processes.start(*command, f"--port={free_ports()}", env=variables)
        started.wait_for(functools.partial(read_key, etcd, key), f"publishing {key}")
    trainers = pod_of(job, "Job", "tolerant")
    assert trainers["restartPolicy"] == "OnFailure"
    assert as_run(trainers["containers"][0], "")[1]["ETCD_ENDPOINTS"] == etcd


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("x.py", "--image"),
        ("--image i -n 2 x.py", "--tls-secret"),
        ("--image i -n 2 --nics eth0 x.py", "--tls-secret"),
        ("--image i --volume-claim c --etcd e --nics eth0 x.py", "--tls-secret"),
        ("--image i --volume-claim c --etcd me:pw@e --insecure x.py", "SAMPAN_ETCD_PASSWORD"),
        ("--image i --name My_Job x.py", "small letters"),
        ("--image i --prepare true x.py", "--volume-claim"),
        ("--image i --insecure --etcd e x.py", "--volume-claim"),
    ],
)
def test_an_impossible_job_gets_no_manifests(arguments, problem, capsys):
    assert cli.main(["launch", "--kubernetes", *arguments.split()]) == 1
    printed = capsys.readouterr()
    assert problem in printed.err
    assert not printed.out


@pytest.mark.kubernetes
@pytest.mark.skipif(not TOOLS, reason="needs kube-apiserver; run make test-kubernetes")
def test_a_real_api_server_accepts_the_jobs_and_lets_pods_find_each_other(manifests, processes):
    folder, port = processes.folder, free_ports()
    make_certificate(folder)
    (folder / "users").write_text("admin-token,admin,1,system:masters\n")
    options = f"""
        --etcd-servers={EtcdCluster(processes).endpoints()} --bind-address=127.0.0.1
        --secure-port={port} --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
        --tls-cert-file=ca.crt --tls-private-key-file=ca.key --cert-dir=. --token-auth-file=users
        --authorization-mode=RBAC --service-account-issuer=test --service-account-key-file=ca.crt
        --service-account-signing-key-file=ca.key --service-cluster-ip-range=10.0.0.0/24"""
    server = processes.start(Path(TOOLS, "kube-apiserver"), *options.split())
    client = [Path(TOOLS, "kubectl"), f"--server=https://127.0.0.1:{port}", "--token=admin-token"]
    client += ["--certificate-authority=ca.crt", "--kubeconfig=/dev/null", "--cache-dir=cache"]

    def kubectl(*words, given=None, check=True):
        text = given and json.dumps(given)
        run = subprocess.run(
            [*client, *words], input=text, cwd=folder, text=True, capture_output=True, check=False
        )
        assert not check or run.returncode == 0, run.stderr
        return run

    def apply(objects, check=True):
        strict = ["--validate=strict", "--warnings-as-errors"]
        return kubectl("apply", *strict, "-f", "-", given=objects, check=check)

    server.wait_for(lambda: kubectl("get", "ns/default", check=False).returncode == 0, "serving")
    jobs = {name: manifests(name, f"--port={free_ports(2)}") for name in JOBS}
    for job in jobs.values():
        assert apply(job).stdout.count(" created") == len(job["items"])
    misspelt = json.loads(json.dumps(jobs["single"]).replace("workingDir", "workingDirectory"))
    assert "workingDirectory" in apply(misspelt, check=False).stderr

    # There is no controller or kubelet, so the test makes the Job's pods and says that they run.
    template = json.loads(kubectl("get", "job/fixed", "-o", "json").stdout)["spec"]["template"]
    for name, address in PODS.items():
        metadata = {"name": name, "labels": template["metadata"]["labels"]}
        apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})
        status = {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}
        kubectl(
            "patch", f"pod/{name}", "--subresource=status", "-p", json.dumps({"status": status})
        )
    (folder / "token").write_text(kubectl("create", "token", "fixed").stdout)
    run_pods(processes, jobs["fixed"], port)

    # Kubernetes' own controller fails a Job whose data was not prepared, and no other.
    config = ["--kubeconfig=config", "config"]
    kubectl(*config, "set-cluster", "c", f"--server=https://127.0.0.1:{port}")
    kubectl(*config, "set", "clusters.c.certificate-authority", "ca.crt")
    kubectl(*config, "set", "users.u.token", "admin-token")
    kubectl(*config, "set-context", "x", "--cluster=c", "--user=u")
    kubectl(*config, "use-context", "x")
    options = "--controllers=job,serviceaccount --leader-elect=false --secure-port=0"
    manager = Path(TOOLS, "kube-controller-manager")
    controller = processes.start(manager, "--kubeconfig=config", *options.split())

    def pods():
        return kubectl("get", "pods", "-l", "job-name=prepared", "-o", "name").stdout.split()

    def fail(name, field, container):
        ended = {"name": container, "state": {"terminated": {"exitCode": 1}}}
        patch = json.dumps({"status": {"phase": "Failed", field: [ended]}})
        kubectl("patch", name, "--subresource=status", "-p", patch)

    controller.wait_for(lambda: len(pods()) == 2, "making the pods")
    first, second = pods()
    fail(first, "containerStatuses", "trainer")
    controller.wait_for(lambda: len(pods()) == 3, "replacing a trainer")
    fail(second, "initContainerStatuses", "await-data")
    reasons = ["get", "job/prepared", "-o", "jsonpath={.status.conditions[*].reason}"]
    controller.wait_for(lambda: "PodFailurePolicy" in kubectl(*reasons).stdout, "failing the Job")

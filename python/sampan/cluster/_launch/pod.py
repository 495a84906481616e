"""One pod of a Kubernetes Job with fixed servers: it finds the others, and takes its place."""

import http.client
import ipaddress
import json
import os
import socket
import ssl
import sys
import time
import urllib.parse
from typing import Any

from sampan._errors import ArgumentValueError, Error
from sampan.cluster._launch.plan import Servers, Task
from sampan.cluster._rpc.security import client_context

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
# The launcher's options that a pod's variables give.
OPTIONS = {
    "nics": "CONF_PADDLE_NIC",
    "port": "CONF_PADDLE_PORT",
    "ports_num": "CONF_PADDLE_PORTS_NUM",
    "ports_num_for_sparse": "CONF_PADDLE_PORTS_NUM_SPARSE",
    "trainers": "CONF_PADDLE_GRADIENT_NUM",
}
_NOTICE_SECONDS = 30


def pod_job(
    command: list[str], count: int, servers: Servers, account: str, workspace: str
) -> list[Task]:
    """Wait for all pods, fill an empty workspace, and return this pod's server and trainer."""
    job = _variable("JOB_NAME")
    pods = _await_pods(job, count, account)
    name = os.environ.get("POD_NAME") or socket.gethostname()
    if name not in pods:
        raise Error(
            f"this pod, {name!r}, is not one of those of the job {job!r}: {', '.join(pods)}"
        )
    rank, addresses = list(pods).index(name), list(pods.values())
    tasks = [
        servers.server_task(f"server {rank}", pods[name], count),
        servers.trainer_task(command, rank, count, addresses),
    ]
    tasks[0].outlasts = True
    links = {}
    source = os.getcwd()
    if os.environ.get("JOB_PATH"):
        home = os.path.abspath(os.path.join(os.environ["JOB_PATH"], job))
        if os.environ.get("TRAIN_CONFIG_DIR"):
            source = os.path.join(home, os.environ["TRAIN_CONFIG_DIR"])
        links["output"] = os.path.join(home, "output")
        os.makedirs(links["output"], exist_ok=True)
        if os.path.isdir(data := os.path.join(home, str(rank), "data")):
            links["data"] = data
        for task in tasks:
            task.log_folder = os.path.join(links["output"], f"node_{rank}")
    entries = {entry: os.path.join(source, entry) for entry in os.listdir(source)}
    for entry, target in {**entries, **links}.items():
        os.symlink(target, os.path.join(workspace, entry))
    return tasks


def _await_pods(job: str, count: int, account: str) -> dict[str, str]:
    """Return the pods' addresses by name, in the order of the addresses."""
    start, notices = time.monotonic(), 0
    while True:
        try:
            pods = _started(_list_pods(job, account))
            state = f"{len(pods)} of {count} are running"
        except ConnectionError as error:
            pods, state = {}, f"the Kubernetes API does not answer ({error})"
        if len(pods) == count:
            return dict(sorted(pods.items(), key=lambda pod: ipaddress.ip_address(pod[1]).packed))
        if len(pods) > count:
            raise Error(
                f"the job {job!r} has {len(pods)} pods, but CONF_PADDLE_GRADIENT_NUM is {count}"
            )
        if time.monotonic() - start >= notices * _NOTICE_SECONDS:
            notices += 1
            print(f"waiting for the pods of {job}: {state}", file=sys.stderr, flush=True)
        time.sleep(1)


def _started(pods: list[Any]) -> dict[str, str]:
    return {
        pod["metadata"]["name"]: pod["status"]["podIP"]
        for pod in pods
        if pod.get("status", {}).get("phase") in ("Running", "Succeeded")
        and pod["status"].get("podIP")
        and not pod["metadata"].get("deletionTimestamp")
    }


def _list_pods(job: str, account: str) -> list[Any]:
    host, port = _variable("KUBERNETES_SERVICE_HOST"), _variable("KUBERNETES_SERVICE_PORT")
    namespace = urllib.parse.quote(os.environ.get("JOB_NAMESPACE") or "default", safe="")
    query = urllib.parse.urlencode({"labelSelector": f"job-name={job}"})
    with open(os.path.join(account, "token"), encoding="ascii") as file:  # it is renewed in place
        headers = {"Authorization": f"Bearer {file.read().strip()}"}
    context = client_context(ca := os.path.join(account, "ca.crt"))
    connection = http.client.HTTPSConnection(host, int(port), timeout=30, context=context)
    try:
        connection.request("GET", f"/api/v1/namespaces/{namespace}/pods?{query}", headers=headers)
        response = connection.getresponse()
        body = response.read()
    except ssl.SSLCertVerificationError as error:
        raise Error(
            f"the certificate of the Kubernetes API at {host} does not fit {ca}: "
            f"{error.verify_message}"
        ) from None
    except (OSError, http.client.HTTPException) as error:  # a new pod may have no route or DNS yet
        raise ConnectionError(error) from None
    finally:
        connection.close()
    if response.status == http.client.TOO_MANY_REQUESTS or response.status >= 500:
        raise ConnectionError(f"status {response.status}")
    if response.status != http.client.OK:
        raise Error(
            f"Kubernetes refuses to list the pods of {namespace} ({response.status} "
            f"{response.reason}); the pod's service account needs a role that may list pods"
        )
    items: list[Any] = json.loads(body)["items"] or []
    return items


def _variable(name: str) -> str:
    if not os.environ.get(name):
        raise ArgumentValueError(
            f"--pod runs inside a pod of a Kubernetes Job, but the variable {name} is not set"
        )
    return os.environ[name]

"""The manifests of a job."""

import re
import secrets
from dataclasses import dataclass, field
from typing import Any

from sampan._errors import ArgumentValueError
from sampan.cluster._launch import pod
from sampan.cluster._launch.node import PYTHON
from sampan.cluster._launch.plan import Servers, trainer_command

Manifest = dict[str, Any]

_VOLUME, _SECRET = "/job", "/tls"
_GROUP = 1000  # as in the Dockerfile
# A label holds 63 characters, of which the roles' suffixes and Kubernetes' own take some.
_NAME = re.compile(r"[a-z]([-a-z0-9]{0,43}[a-z0-9])?")
# The preparation leaves its exit status in a file, for which the trainers wait. A pod that is
# killed leaves none, so it also counts in a second file, and has failed if that stands still.
_PREPARE = (
    'mkdir -p "$OUT_DIR" && cd "$OUT_DIR" || exit; rm -f .prepared-*; '
    'while :; do count=$((count + 1)); echo $count > "$1.alive"; sleep 5; done & '
    'sh -c "$0"; status=$?; echo $status > "$1"; kill $!; exit $status'
)
_AWAIT_DATA = (
    'still=0; until [ -s "$0" ] || [ $still -ge 60 ]; do echo "waiting for the data"; sleep 5; '
    'last=$count; count=$(cat "$0.alive" 2>/dev/null) && [ "$count" = "$last" ] '
    "&& still=$((still + 1)) || still=0; done; "
    '[ "$(cat "$0" 2>/dev/null)" = 0 ] '
    '|| { echo "the Job that prepares the data has failed"; exit 1; }'
)
_TLS_FILES = {"CERT": "tls.crt", "KEY": "tls.key", "CA": "ca.crt"}


@dataclass
class KubernetesJob:
    """A job as the user describes it."""

    name: str
    namespace: str
    image: str
    words: list[str]  # the trainers' command, as typed
    trainers: int
    variables: dict[str, str | None]  # None takes the value from the secret `<name>-env`
    volume_claim: str | None = None
    config_dir: str | None = None  # in the job's folder on the volume
    prepare: str | None = None  # a shell command that splits the data
    tls_secret: str | None = None
    cpus: int | None = None
    memory: str | None = None
    grace: int = 30  # seconds from SIGTERM to SIGKILL
    # The volume may still hold what an earlier job of this name prepared.
    _run: str = field(default_factory=lambda: secrets.token_hex(4))

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise ArgumentValueError(
                f"--name is {self.name!r}, but must be at most 45 small letters, digits and "
                "hyphens, from a letter to a letter or digit"
            )
        if self.volume_claim is None and (self.config_dir or self.prepare):
            raise ArgumentValueError("--config-dir and --prepare need a --volume-claim")

    def single(self) -> list[Manifest]:
        """Return a Job of one pod that trains locally."""
        return [*self._preparation(), self._job(self.name, self._trainer_pod(False), 1)]

    def fixed(self, servers: Servers) -> list[Manifest]:
        """Return a Job whose pods each run a server and a trainer, and its right to list them."""
        values = {**vars(servers), "trainers": self.trainers}
        variables = {name: str(values[key]) for key, name in pod.OPTIONS.items() if values[key]}
        variables[pod.OPTIONS["ports_num_for_sparse"]] = str(servers.ports_num_for_sparse)
        if self.config_dir:
            variables["TRAIN_CONFIG_DIR"] = self.config_dir
        options = [f"--grace={self.grace}", *(["--insecure"] if servers.insecure else [])]
        command = ["sampan", "launch", "--pod", *options, "--", *self.words]
        spec = self._pod("trainer", _literal(command), variables)
        spec |= {"serviceAccountName": self.name, "automountServiceAccountToken": True}
        rbac = "rbac.authorization.k8s.io"
        rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}
        return [
            self._object("v1", "ServiceAccount", self.name),
            self._object(f"{rbac}/v1", "Role", self.name, rules=[rule]),
            self._object(
                f"{rbac}/v1",
                "RoleBinding",
                self.name,
                subjects=[
                    {"kind": "ServiceAccount", "name": self.name, "namespace": self.namespace}
                ],
                roleRef={"apiGroup": rbac, "kind": "Role", "name": self.name},
            ),
            *self._preparation(),
            self._job(self.name, spec, self.trainers),
        ]

    def fault_tolerant(self, etcd: str, count: int, servers: Servers) -> list[Manifest]:
        """Return a master, `count` servers and trainers, all of which are restarted."""
        if self.volume_claim is None:
            raise ArgumentValueError("--etcd needs a --volume-claim, for the servers' checkpoints")
        if self.words[0] == "train":
            raise ArgumentValueError("a fault-tolerant job runs a Python program, not sampan train")
        listening = _literal([f"--nics={servers.nics}"]) if servers.nics else ["--listen=$(POD_IP)"]
        listening += ["--insecure"] if servers.insecure else []
        master = ["sampan", "master", f"--endpoints={etcd}"]
        server = ["sampan", "pserver", f"--etcd-endpoint={etcd}", f"--num-pservers={count}"]
        server += [f"--port={servers.port}", f"--checkpoint-path={self._home()}/checkpoints"]
        trainer = self._trainer_pod(True, {"ETCD_ENDPOINTS": etcd})
        trainers = self._job(self.name, trainer, self.trainers)
        # A queue of work: no pod is owed a completion, and `parallelism` may change at any time.
        del trainers["spec"]["completions"]
        trainers["spec"]["backoffLimit"] = 100 * self.trainers
        if self.prepare:  # no retry can bring the data; such a rule needs restartPolicy: Never
            no_data = {"containerName": "await-data", "operator": "In", "values": [1]}
            rule = {"action": "FailJob", "onExitCodes": no_data}
            trainers["spec"]["podFailurePolicy"] = {"rules": [rule]}
        else:
            trainer["restartPolicy"] = "OnFailure"
        return [
            *self._preparation(),
            self._deployment("master", _literal(master) + listening, 1),
            self._deployment("pserver", _literal(server) + listening, count),
            trainers,
        ]

    def env_secret(self) -> str:
        """Return the name of the secret that holds the variables which were given no value."""
        return f"{self.name}-env"

    def _home(self) -> str:
        return f"{_VOLUME}/{self.name}"

    def _outcome_file(self) -> str:
        return f"{self._home()}/.prepared-{self._run}"

    def _trainer_pod(self, remote: bool, variables: dict[str, str] | None = None) -> Manifest:
        save_dir = f"{self._home()}/output" if self.volume_claim else None
        words = trainer_command(self.words, save_dir, remote)
        command = ["python3" if word == PYTHON else word for word in words]
        spec = self._pod("trainer", _literal(command), variables)
        if self.config_dir:
            spec["containers"][0]["workingDir"] = f"{self._home()}/{self.config_dir}"
        return spec

    def _preparation(self) -> list[Manifest]:
        if self.prepare is None:
            return []
        command = ["sh", "-c", _PREPARE, self.prepare, self._outcome_file()]
        variables = {"OUT_DIR": self._home(), "SPLIT_COUNT": str(self.trainers)}
        spec = self._pod("prepare", _literal(command), variables)
        return [self._job(f"{self.name}-prepare", spec, 1)]

    def _pod(self, role: str, command: list[str], own: dict[str, str] | None = None) -> Manifest:
        variables = {"JOB_NAME": self.name, "JOB_NAMESPACE": self.namespace}
        volumes: list[Manifest] = []
        mounts: list[Manifest] = []
        if self.volume_claim:
            variables["JOB_PATH"] = _VOLUME
            volumes.append(
                {"name": "job", "persistentVolumeClaim": {"claimName": self.volume_claim}}
            )
            mounts.append({"name": "job", "mountPath": _VOLUME})
        if self.tls_secret:
            variables |= {f"SAMPAN_TLS_{k}": f"{_SECRET}/{file}" for k, file in _TLS_FILES.items()}
            variables["SAMPAN_TLS_NAME"] = self.name  # no certificate can list the pods' addresses
            volumes.append({"name": "tls", "secret": {"secretName": self.tls_secret}})
            mounts.append({"name": "tls", "mountPath": _SECRET, "readOnly": True})
        env: list[Manifest] = [
            {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
            for name, path in (("POD_NAME", "metadata.name"), ("POD_IP", "status.podIP"))
        ]
        for name, value in {**variables, **(own or {}), **self.variables}.items():
            if value is None:
                source = {"secretKeyRef": {"name": self.env_secret(), "key": name}}
                env.append({"name": name, "valueFrom": source})
            else:
                env.append({"name": name, "value": _literal([value])[0]})
        common = {"image": self.image, "volumeMounts": mounts}
        container: Manifest = {"name": role, **common, "command": command, "env": env}
        spec = {
            "containers": [container],
            "volumes": volumes,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,  # or a service's name could set one of Sampan's variables
            "terminationGracePeriodSeconds": self.grace,
        }
        if self.volume_claim:  # the image's user is not root, and must write there
            spec["securityContext"] = {"fsGroup": _GROUP}
        if role == "trainer":
            limits = {"cpu": self.cpus and str(self.cpus), "memory": self.memory}
            container["resources"] = {"limits": {key: one for key, one in limits.items() if one}}
            if self.prepare:
                waiting = _literal(["sh", "-c", _AWAIT_DATA, self._outcome_file()])
                spec["initContainers"] = [{"name": "await-data", **common, "command": waiting}]
        return spec

    def _job(self, name: str, spec: Manifest, pods: int) -> Manifest:
        spec["restartPolicy"] = "Never"
        template = {"metadata": {"labels": self._labels()}, "spec": spec}
        counts = {"parallelism": pods, "completions": pods, "backoffLimit": 0}
        return self._object("batch/v1", "Job", name, spec={**counts, "template": template})

    def _deployment(self, role: str, command: list[str], replicas: int) -> Manifest:
        labels = {**self._labels(), "app.kubernetes.io/component": role}
        template = {"metadata": {"labels": labels}, "spec": self._pod(role, command)}
        spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        return self._object("apps/v1", "Deployment", f"{self.name}-{role}", spec=spec)

    def _labels(self) -> dict[str, str]:
        return {"app.kubernetes.io/name": "sampan", "app.kubernetes.io/instance": self.name}

    def _object(self, version: str, kind: str, name: str, **fields: object) -> Manifest:
        metadata = {"name": name, "namespace": self.namespace, "labels": self._labels()}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def _literal(words: list[str]) -> list[str]:
    """Keep Kubernetes from replacing $(NAME); it turns each $$ back into $."""
    return [word.replace("$", "$$") for word in words]

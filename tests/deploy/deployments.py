"""How each supervisor would start a node, read from the files in deploy/."""

import json
import re
import shlex
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from metrics import ROOT

DEPLOY = ROOT / "deploy"


@dataclass(frozen=True)
class Deployment:
    config: Path
    command: list[str]
    workdir: str
    variables: dict[str, str]
    config_mount: str
    state_mount: str
    grace_seconds: int
    # Paths below the config's folder.
    secret_files: list[str] = field(default_factory=list)
    probes: list[str] = field(default_factory=list)
    has_tmp: bool = False
    # None allows all.
    system_calls: set[str] | None = None


def image(instruction: str) -> list[str]:
    """The arguments of each such instruction in the Dockerfile's last stage."""
    stage = (DEPLOY / "Dockerfile").read_text().rsplit("\nFROM ", 1)[1]
    return re.findall(rf"^{instruction} (.*)$", stage, re.MULTILINE)


def assignments(lines: list[str]) -> dict[str, str]:
    return dict(word.split("=", 1) for line in lines for word in shlex.split(line))


def image_command() -> list[str]:
    return [*json.loads(image("ENTRYPOINT")[-1]), *json.loads(image("CMD")[-1])]


def load(name: str) -> Any:
    return yaml.safe_load((DEPLOY / name).read_text())


def compose(token: str) -> Deployment:
    service = load("compose/compose.yaml")["services"]["wasmill"]
    mounts = dict(volume.split(":")[:2] for volume in service["volumes"])
    variables = {name: re.sub(r"\$\{WASMILL_TOKEN\b.*\}", token, text) for name, text in service["environment"].items()}
    return Deployment(
        config=DEPLOY / "compose/config/wasmill.toml",
        command=image_command(),
        workdir=image("WORKDIR")[-1],
        variables=assignments(image("ENV")) | variables,
        config_mount=mounts["./config"],
        state_mount=mounts["state"],
        grace_seconds=int(service["stop_grace_period"].removesuffix("s")),
    )


def kubernetes() -> Deployment:
    pod = load("kubernetes/statefulset.yaml")["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    # The only variable without a value is the pod's name.
    variables = {variable["name"]: variable.get("value", "wasmill-0") for variable in container["env"]}
    (volume,) = pod["volumes"]
    (secret,) = (source["secret"] for source in volume["projected"]["sources"] if "secret" in source)
    keys = load("kubernetes/secret.yaml")["stringData"]
    return Deployment(
        config=DEPLOY / "kubernetes/wasmill.toml",
        command=image_command(),
        workdir=image("WORKDIR")[-1],
        variables=assignments(image("ENV")) | variables,
        config_mount=mounts["config"],
        state_mount=mounts["state"],
        grace_seconds=pod["terminationGracePeriodSeconds"],
        secret_files=[item["path"] for item in secret["items"] if item["key"] in keys],
        probes=[container[probe]["httpGet"]["path"] for probe in ("livenessProbe", "readinessProbe")],
    )


def unit(key: str) -> list[str]:
    return re.findall(rf"^{key}=(.*)$", (DEPLOY / "systemd/wasmill.service").read_text(), re.MULTILINE)


def system_calls(names: list[str]) -> set[str]:
    """Replaces each of systemd's groups, such as @system-service, by its members."""
    calls = {name for name in names if not name.startswith("@")}
    for group in set(names) - calls:
        listing = subprocess.check_output(["systemd-analyze", "syscall-filter", group], text=True)
        calls |= system_calls(re.findall(r"^ +([@\w-]+)$", listing, re.MULTILINE))
    return calls


def systemd() -> Deployment:
    (allowed,) = unit("SystemCallFilter")
    return Deployment(
        config=DEPLOY / "systemd/wasmill.toml",
        command=shlex.split(unit("ExecStart")[-1]),
        workdir="/",
        variables=assignments(unit("Environment")),
        config_mount="/etc/wasmill",
        state_mount=f"/var/lib/{unit('StateDirectory')[-1]}",
        grace_seconds=int(unit("TimeoutStopSec")[-1].removesuffix("s")),
        secret_files=["secrets/admin-token", "secrets/read-token"],
        has_tmp=unit("PrivateTmp") == ["yes"],
        system_calls=system_calls(allowed.split()),
    )

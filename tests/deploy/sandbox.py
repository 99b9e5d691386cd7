"""Stands in for a container or a systemd service, with bubblewrap. It shares this machine's network."""

import ctypes
import errno
import os
from pathlib import Path
from typing import IO

from deployments import Deployment

WASMILL = os.environ["WASMILL_BIN"]
USER = "10001"

# From seccomp.h.
SCMP_ACT_ERRNO = 0x00050000
SCMP_ACT_ALLOW = 0x7FFF0000


def write_seccomp_filter(allowed: set[str], file: IO[bytes]) -> None:
    """Other calls fail with EPERM. systemd builds its filter with the same library."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(SCMP_ACT_ERRNO | errno.EPERM))
    for name in allowed:
        number = library.seccomp_syscall_resolve_name(name.encode())
        # Negative for the calls of other architectures.
        if number >= 0 and library.seccomp_rule_add(context, SCMP_ACT_ALLOW, number, 0) != 0:
            raise OSError(f"libseccomp cannot allow {name}")
    if library.seccomp_export_bpf(context, file.fileno()) != 0:
        raise OSError("libseccomp cannot write the filter")
    library.seccomp_release(context)
    file.seek(0)


def bubblewrap(deployment: Deployment, config: Path, state: Path) -> list[str]:
    """The start of a command that runs without capabilities or a home, and can write only to `state`."""
    flags = ["bwrap", "--die-with-parent", "--unshare-user", "--uid", USER, "--gid", USER, "--cap-drop", "ALL"]
    # As a container's first process, the node gets only those signals that it handles.
    flags += ["--unshare-pid", "--as-pid-1", "--proc", "/proc", "--dev", "/dev"]
    for path in ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/sys", "/etc/hosts"):
        flags += ["--ro-bind-try", path, path]
    flags += ["--ro-bind", WASMILL, "/usr/local/bin/wasmill"]
    # Where the image's ca-certificates package has its bundle.
    flags += ["--ro-bind", os.environ["WASMILL_TEST_CA"], "/etc/ssl/certs/ca-certificates.crt"]
    flags += ["--ro-bind", str(config), deployment.config_mount, "--bind", str(state), deployment.state_mount]
    if deployment.has_tmp:
        flags += ["--tmpfs", "/tmp"]
    flags += ["--remount-ro", "/", "--chdir", deployment.workdir, "--clearenv", "--setenv", "PATH", "/usr/local/bin"]
    for name, value in deployment.variables.items():
        flags += ["--setenv", name, value]
    return flags

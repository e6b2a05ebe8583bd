"""A Ray cluster that nothing else can reach, that reaches nothing else, and that cannot outlive its script."""

import contextlib
import fcntl
import os
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# When the first process of the namespace ends, the kernel ends all the others.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def obstacle() -> str | None:
    """Why no namespace can be made here, if none can."""
    try:
        attempt = subprocess.run([*UNSHARE, "true"], capture_output=True, text=True, check=False)
    except FileNotFoundError:
        return "there is no `unshare`"
    return attempt.stderr.strip() if attempt.returncode else None


def run_isolated(script: Path, *arguments: object, seconds: int) -> None:
    """Runs a script that calls `cluster`, in namespaces of its own. Models must be in folders or in the cache."""
    with tempfile.TemporaryDirectory(prefix="ray") as home:
        # Without this file Ray asks the clouds' metadata servers where it runs, even with its reports off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        folders = [Path(__file__).parent, ROOT / "docs/examples", *(Path(folder) for folder in inherited if folder)]
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")} | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray to loopback.
            "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
            "RAY_worker_niceness": "0",  # Or anything else on the machine starves the workers.
            "HF_HOME": os.environ.get("HF_HOME", str(cache / "huggingface")),
            "HF_HUB_OFFLINE": "1",
            "PYTHONPATH": os.pathsep.join(str(folder.absolute()) for folder in folders),
        }
        command = ["timeout", "--signal=KILL", seconds, *UNSHARE, sys.executable, script, *arguments]
        subprocess.run([str(word) for word in command], env=environment, check=True)


@contextlib.contextmanager
def cluster(nodes: int, cores_each: int) -> Iterator[None]:
    if os.getpid() != 1 or "RAY_TMPDIR" not in os.environ:
        raise RuntimeError("a cluster may start only under `run_isolated`")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))

    import ray
    from ray.cluster_utils import Cluster

    local = Cluster()
    try:
        for _ in range(nodes):
            local.add_node(
                num_cpus=cores_each, node_ip_address="127.0.0.1", include_dashboard=False, object_store_memory=300 << 20
            )
        ray.init(address=local.address)
        yield
    finally:
        ray.shutdown()
        local.shutdown()

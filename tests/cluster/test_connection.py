import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile

import pytest

from sweeps import load_results
from tests.examples import frame_of, random_dag
from tests.processes import PROGRAM, Started, free_port, wait_until
from tests.specs import SCRIPTED, spec, write_spec

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def can_run(*command):
    return shutil.which(command[0]) and subprocess.run(command, capture_output=True).returncode == 0


def without_a_route_out():
    """A network namespace with only loopback, so that even a regression reaches nothing."""
    raise_loopback = (
        "import fcntl, os, socket, struct, sys;"
        "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH14x', b'lo', 0x41));"
        "os.execvp(sys.argv[1], sys.argv[1:])"
    )
    command = ["unshare", "--net", "--map-root-user", sys.executable, "-c", raise_loopback]
    if not can_run(*command, "strace", "true"):
        pytest.skip("needs strace, and permission to make a network namespace")
    return command


@pytest.mark.slow
def test_a_local_run_touches_only_loopback_and_leaves_home_and_cwd_alone(tmp_path):
    home, work, trace = tmp_path / "home", tmp_path / "work", tmp_path / "trace"
    home.mkdir()
    work.mkdir()
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto,sendmsg,sendmmsg", "-o", trace]
    # Long enough for Ray's usage reporter, which starts late, to have had its turn.
    path = write_spec(tmp_path, spec({"method": SCRIPTED, "seconds": 5}))
    with Started(*without_a_route_out(), *strace, *PROGRAM, "run", path, cwd=work, HOME=str(home)) as run:
        assert run.process.wait(300) == 0, run.stderr
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace.read_text(errors="replace")))
    assert addresses
    assert addresses <= LOOPBACK
    assert "htons(53)" not in trace.read_text(errors="replace")
    assert load_results("test", work / ".causal-sweeps").home_is_kept[0] == 1
    assert not list(home.iterdir())
    assert [path.name for path in work.iterdir() if path.is_dir()] == [".causal-sweeps"]


@pytest.mark.slow
def test_two_private_clusters_in_turn_leave_the_environment_as_it_was():
    script = (
        "import os, ray\n"
        "from cluster.connection import connect\n"
        "def ours(): return [os.environ.get(name) for name in ('HOME', 'RAY_AUTH_TOKEN', 'OMP_NUM_THREADS')]\n"
        "before = ours()\n"
        "for _ in range(2):\n"
        "    with connect(cpus=1):\n"
        "        assert ray.get(ray.remote(lambda: 7).remote()) == 7\n"
        "assert ours() == before\n"
    )
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=240)
    assert (finished.returncode, finished.stderr) == (0, "")


@pytest.mark.slow
def test_a_private_ray_starts_no_service_that_it_does_not_need_and_leaves_rays_own_code_as_it_was():
    script = (
        "import os, psutil, ray\n"
        "from ray._private import node\n"
        "from cluster.connection import connect\n"
        "before = node.Node\n"
        "with connect(cpus=1):\n"
        "    assert node.Node is before\n"
        "    print(*(os.path.basename(word) for child in psutil.Process().children() for word in child.cmdline()))\n"
    )
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=240, check=True)
    programs = set(finished.stdout.split())
    assert {"raylet", "gcs_server"} <= programs
    assert not programs & {"monitor.py", "log_monitor.py", "dashboard.py"}


@pytest.mark.slow
def test_workers_of_a_named_cluster_need_none_of_the_drivers_files(tmp_path):
    """The head runs in a mount namespace in which the driver's folder is empty."""
    driver, home, port = tmp_path / "driver", tmp_path / "home", free_port()
    driver.mkdir()
    home.mkdir()
    hide = ["unshare", "--mount", "--map-root-user", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', driver]
    if not can_run(*hide, "true"):
        pytest.skip("needs permission to make a mount namespace")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    private = {
        "HOME": str(home),
        "RAY_AUTH_TOKEN": os.urandom(32).hex(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    frame_of(random_dag(0), rows=60).to_csv(driver / "t.csv")
    (driver / "g.csv").write_text("cause,effect\nx1,x2\n")
    document = spec(
        {"method": "pc_prior", "prior": "p"},
        datasets=[{"table": "t.csv", "graph": "g.csv"}, {"graph": "g.csv", "simulate": {}}],
        priors={"p": {"source": "file", "path": "g.csv"}},
    )
    start = [sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block", "--include-dashboard=false"]
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as ray_files,
        Started(
            *hide, *start, f"--port={port}", "--num-cpus=1", f"--temp-dir={ray_files}", cwd=home, **private
        ) as head,
    ):
        wait_until(lambda: "Ray runtime started" in head.stdout or head.process.poll() is not None)
        arguments = ["run", write_spec(driver, document), "--address", f"127.0.0.1:{port}"]
        with Started(*PROGRAM, *arguments, cwd=driver, **private) as run:
            assert run.process.wait(180) == 0, run.stderr
    assert list(load_results("test", driver / ".causal-sweeps").recall) == [1, 1]


def test_an_address_where_nothing_listens_is_refused_at_once(tmp_path, cli):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        status, _, message = cli("run", "demo", "--address", address, "--workspace", tmp_path)
    assert (status, len(message.splitlines())) == (2, 1)
    assert f"No Ray cluster answers at {address}" in message

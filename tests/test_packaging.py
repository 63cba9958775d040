import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from sweeps import load_results
from tests.processes import ROOT, Started
from tests.specs import spec, write_spec


@pytest.mark.slow
def test_the_wheel_runs_a_sweep_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    venv.create(tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    install = [sys.executable, "-m", "uv", "pip", "install", "--offline", "--no-deps", "--python", python]
    subprocess.run([*install, *tmp_path.glob("*.whl")], check=True)
    # Lends the dependencies. A folder added this way has its own .pth files ignored, so the checkout stays hidden.
    (next(tmp_path.glob("env/lib/*/site-packages")) / "dependencies.pth").write_text(site.getsitepackages()[0])
    where = subprocess.check_output([python, "-c", "import sweeps; print(sweeps.__file__)"], cwd=tmp_path, text=True)
    assert Path(where.strip()).is_relative_to(tmp_path)
    document = spec(
        {"method": "pc_prior", "prior": "p"},
        datasets=[{"graph": "alzheimers", "simulate": {"rows": 100}}],
        priors={"p": {"source": "bundled"}},
    )
    for arguments in (["plan", "demo"], ["run", write_spec(tmp_path, document)]):
        with Started(python.with_name("causal-sweeps"), *arguments, cwd=tmp_path) as run:
            assert run.process.wait(240) == 0, run.stderr
    assert load_results("test", tmp_path / ".causal-sweeps").f1[0] > 0.8


def test_a_missing_python_gets_a_clear_message(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / "bin").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "MAKE"))}
    command = [shutil.which("make"), "demo"]
    finished = subprocess.run(command, cwd=tmp_path, env={**environment, "PATH": "bin"}, capture_output=True, text=True)
    assert "needs Python 3.11, 3.12 or 3.13, but python3 is not there" in finished.stderr
    assert not (tmp_path / ".venv").exists()

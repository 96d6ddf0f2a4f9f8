import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

DOCKER = Path(__file__).resolve().parents[2] / "docker"


@pytest.fixture
def compose(unavailable):
    try:
        import yaml
    except ImportError:
        unavailable("PyYAML, of the airflow extra, is not installed")
    return yaml.safe_load((DOCKER / "compose.yaml").read_text())


def test_services_are_checked_unprivileged_and_on_loopback(compose):
    for name, service in compose["services"].items():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ())), name
        assert "healthcheck" in service or service["restart"] == "no", name
        assert service.get("user") == name or service["image"] == "mcweather:local", name
    assert re.findall(r"^USER (.*)", (DOCKER / "Dockerfile").read_text(), re.M) == ["mcweather"]


def test_the_image_is_built_from_files_that_exist(compose):
    build = compose["services"]["migrate"]["build"]
    assert (DOCKER / build["context"] / build["dockerfile"]).is_file()
    for name in re.findall(r"^!(.*)", (DOCKER / "Dockerfile.dockerignore").read_text(), re.M):
        assert (DOCKER / build["context"] / name).exists(), name


def test_every_secret_is_required_and_made_afresh(tmp_path):
    script, data = shutil.copy(DOCKER / "make-env.sh", tmp_path), tmp_path / "my data"
    data.mkdir()
    if os.geteuid() == 0:
        os.chown(data, 1000, 1000)
    subprocess.run([script, data], check=True)
    written = dict(line.split("=", 1) for line in (tmp_path / ".env").read_text().splitlines())
    text = (DOCKER / "compose.yaml").read_text()
    assert set(written) == set(re.findall(r"\$\{(\w+):\?}", text))
    assert len(set(written.values())) == len(written)
    assert not re.search(r"(PASSWORD|SECRET|KEY):?-", text)
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
    assert subprocess.run([script, data], capture_output=True).returncode == 1


@pytest.mark.parametrize(
    ("given", "slots"),
    [
        ({}, [2, 2]),
        ({"WORKERS": 3, "LONG_SLOTS": 2}, [2, 4]),
        ({"WORKERS": 1, "WORKER_CONCURRENCY": 1}, []),
        ({"LONG_SLOTS": 0}, []),
    ],
)
def test_the_pools_share_out_the_workers_slots_and_leave_the_nights_some(compose, given, slots):
    migrate = compose["services"]["migrate"]
    shell, options, script = migrate["command"]
    environment = {name: str(value) for name, value in (migrate["environment"] | given).items()}
    echoing = 'airflow() { echo "$@"; }\n' + script.replace("$$", "$")
    done = subprocess.run([shutil.which(shell), options, echoing], env=environment, capture_output=True, text=True)
    assert list(map(int, re.findall(r"pools set (?:mcweather_long|default_pool) (\d+)", done.stdout))) == slots
    assert done.returncode == (not slots)

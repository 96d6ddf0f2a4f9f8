"""The services of docker/compose.yaml, with its commands, settings and health checks, as processes on loopback."""

import base64
import json
import os
import re
import secrets
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import yaml

from tests.postgres import find_binaries, throwaway_postgres

ROOT = Path(__file__).resolve().parents[2]
WORKERS = ("worker-1", "worker-2")


def wait_for(what, answer, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := answer()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(1)
    return found


class Stack:
    def __init__(self, folder, config, postgres, cleanup):
        self.folder, self.config, self.postgres, self.cleanup = folder, config, postgres, cleanup
        self.services = _services(postgres.port)
        self.processes = {}
        self.token = ""

    def start(self):
        psql = [find_binaries() / "psql", "-q", "-v", "ON_ERROR_STOP=1", "-f", ROOT / "docker/databases.sql"]
        subprocess.run([*psql, self.postgres.url("postgres")], env=self._environment("postgres"), check=True)
        if self._spawn("migrate").wait():
            raise RuntimeError("Airflow's migration failed.")
        for stage in (["redis", "api-server"], ["dag-processor", "scheduler", *WORKERS]):
            self.processes |= {host: self._spawn(host) for host in stage}
            for host in stage:
                wait_for(f"{host} to be healthy", lambda host=host: self._is_healthy(host))
                print(f"{host} is healthy", flush=True)
        password = self.services["api-server"]["environment"]["AIRFLOW_ADMIN_PASSWORD"]
        self.token = self.call("POST", "/auth/token", {"username": "admin", "password": password})["access_token"]

    def call(self, method, path, body=None):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}"}
        request = Request(f"http://127.0.0.1:8080{path}", body and json.dumps(body).encode(), headers, method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
            return json.load(response)

    def _service(self, host):
        return self.services["worker" if host in WORKERS else host]

    def _environment(self, host):
        """Each host has a home of its own, so they share only the config, the databases and the data."""
        (self.folder / host).mkdir(exist_ok=True)
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")},
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "MCWEATHER_CONFIG": str(self.config),
            "AIRFLOW_HOME": str(self.folder / host),
            "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "dags"),
            "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
            "AIRFLOW__LOGGING__WORKER_LOG_SERVER_PORT": str(8800 + WORKERS.index(host) if host in WORKERS else 8793),
            **self._service(host)["environment"],
        }

    def _spawn(self, host, command=None):
        named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', host]
        with (self.folder / f"{host}.log").open("ab") as log:
            process = subprocess.Popen(
                [*named, *(command or self._service(host)["command"])],
                env=self._environment(host),
                cwd=self.folder / host,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.cleanup.callback(_stop, process)
        return process

    def _is_healthy(self, host):
        if self.processes[host].poll() is not None:
            raise RuntimeError(f"{host} has stopped.")
        kind, *command = self._service(host)["healthcheck"]["test"]
        return self._spawn(host, ["sh", "-c", *command] if kind == "CMD-SHELL" else command).wait() == 0


@contextmanager
def running_stack(folder, config):
    with throwaway_postgres(fsync="on") as postgres, ExitStack() as cleanup:
        stack = Stack(folder, config, postgres, cleanup)
        stack.start()
        yield stack


def _services(postgres_port):
    """With fresh secrets for the required variables, and loopback for the services' names."""
    given = {"AIRFLOW_FERNET_KEY": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()}
    text = (ROOT / "docker/compose.yaml").read_text()
    text = re.sub(r"\$\{(\w+):\?}", lambda match: given.setdefault(match[1], f"s{secrets.token_hex(32)}"), text)
    text = re.sub(r"\$\{\w+:-(\w+)}", r"\1", text).replace("$$", "$")
    text = re.sub(r"(?<=[@/])(redis|api-server):", "127.0.0.1:", text)
    services = yaml.safe_load(text.replace("@postgres:5432", f"@127.0.0.1:{postgres_port}"))["services"]
    for service in services.values():
        service["environment"] = {name: str(value) for name, value in service["environment"].items()}
    return services


def _stop(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

"""The real Triton server, from NVIDIA's nvidia-pytriton wheel. Run this file to install it.

The wheel has no TensorRT backend, so `triton_backend.c` stands in for it. The server therefore
judges a config, its files and its ensembles, but not whether they suit an engine.
"""

import contextlib
import http.client
import json
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

HOME = Path(__file__).parents[2] / ".venv-triton"
PROGRAM = HOME / "pytriton/tritonserver/bin/tritonserver"
BACKENDS = HOME / "backends"
INSTALLED = HOME / "installed"
ADDRESS = "127.0.0.1"
SECONDS = 20


def install():
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade"]
    subprocess.run([*pip, f"--target={HOME}", "nvidia-pytriton==0.7.0"], check=True)
    for name in ("tensorrt", "python"):
        library = BACKENDS / name / f"libtriton_{name}.so"
        library.parent.mkdir(parents=True, exist_ok=True)
        source = Path(__file__).with_name("triton_backend.c")
        subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    INSTALLED.touch()


class RefusedError(Exception):
    """The server does not load a model."""


class Server:
    """A server that loads the models of `repository` on request, with auto-complete off."""

    def __init__(self, repository):
        self.repository = repository
        repository.mkdir(exist_ok=True)
        self._log = repository.with_suffix(".log")
        self._start()

    def _start(self):
        with socket.create_server((ADDRESS, 0)) as free:
            self._port = free.getsockname()[1]
        command = [
            PROGRAM,
            f"--model-repository={self.repository}",
            f"--backend-directory={BACKENDS}",
            "--model-control-mode=explicit",
            "--disable-auto-complete-config",
            f"--http-address={ADDRESS}",
            f"--http-port={self._port}",
            "--allow-grpc=false",
            "--allow-metrics=false",
            "--log-info=false",
        ]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        deadline = time.monotonic() + SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(ConnectionError):
                return self._ask("GET", "health/live")
            time.sleep(0.05)
        self.close()
        raise RuntimeError(f"Triton did not start:\n{self._log.read_text()}")

    def close(self):
        self._process.kill()
        self._process.wait()

    def clear(self):
        for folder in self.repository.iterdir():
            shutil.rmtree(folder)

    def _ask(self, method, path):
        connection = http.client.HTTPConnection(ADDRESS, self._port, timeout=SECONDS)
        with contextlib.closing(connection):
            connection.request(method, f"/v2/{path}")
            response = connection.getresponse()
            body = response.read().decode(errors="replace")
        if response.status != http.HTTPStatus.OK:
            raise RefusedError(body)
        return body

    def load(self, *names):
        """Return the config of each model as the server has read it, or raise RefusedError."""
        for _ in range(2):  # An earlier model can end the server late, as it is unloaded.
            logged = self._log.stat().st_size
            try:
                return self._load(names)
            except RefusedError as error:  # For a config that it refuses, only the log says why.
                said = self._log.read_bytes()[logged:].decode(errors="replace").splitlines()
                reasons = [line for line in said if "Poll failed" in line]
                raise RefusedError(" ".join((*reasons[:1], str(error)))) from None
            except OSError:
                self.close()
                self._start()
        raise RefusedError("The server crashed or hung.")

    def _load(self, names):
        try:
            for name in names:
                self._ask("POST", f"repository/models/{name}/load")
            return [json.loads(self._ask("GET", f"models/{name}/config")) for name in names]
        finally:
            for name in reversed(names):
                with contextlib.suppress(RefusedError):
                    self._ask("POST", f"repository/models/{name}/unload")


if __name__ == "__main__":
    install()

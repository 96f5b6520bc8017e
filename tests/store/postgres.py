"""A real PostgreSQL on loopback, in a folder of its own."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import psycopg
import pytest


def postgres_program(name):
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if found is None:
        pytest.skip(f"PostgreSQL's {name} is not installed")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def await_connection(process, url):
    deadline = time.monotonic() + 60
    while True:
        try:
            return psycopg.connect(url).close()
        except psycopg.OperationalError:
            if process.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


class Postgres:
    def __init__(self):
        initdb = postgres_program("initdb")
        self.folder = Path(tempfile.mkdtemp(prefix="fitline-postgres-"))
        self._options = {"cwd": self.folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(self.folder, "nobody")
            self._options["user"] = "nobody"
        settings = ["--username=fitline", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        subprocess.run([initdb, *settings, "data"], check=True, **self._options)
        self.port = free_port()
        self.process = None

    def url(self, database):
        return f"postgresql://fitline@127.0.0.1:{self.port}/{database}"

    def start(self):
        addresses = ["-h", "127.0.0.1", "-p", str(self.port), "-k", self.folder]
        self.process = subprocess.Popen([postgres_program("postgres"), "-D", "data", *addresses, "-F"], **self._options)
        await_connection(self.process, self.url("postgres"))

    @contextmanager
    def pooled(self):
        """The URL of a new database behind PgBouncer in transaction mode, where all clients share two connections."""
        program = shutil.which("pgbouncer", path=os.pathsep.join(["/usr/sbin", os.environ["PATH"]]))
        if program is None:
            pytest.skip("PgBouncer is not installed")
        port = free_port()
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=fitline\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        url = self.new_database().replace(f":{self.port}/", f":{port}/")
        with subprocess.Popen([program, "pgbouncer.ini"], **self._options) as process:
            try:
                await_connection(process, url)
                yield url
            finally:
                process.kill()

    def stop(self):
        """Without notice to its clients, as in a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def new_database(self):
        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Connections stay open and nothing answers, as behind a broken network."""
        main = psutil.Process(self.process.pid)
        main.suspend()
        children = main.children()
        try:
            for child in children:
                child.suspend()
            yield
        finally:
            for process in [*children, main]:
                process.resume()

    def close(self):
        if self.process:
            self.stop()
        shutil.rmtree(self.folder)


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        server.start()
        yield server

"""A PostgreSQL server of the tests' own, on loopback."""

import contextlib
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

PASSWORD = "s3cret-word"


def programs():
    """The folder of `initdb`, if there is one."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(each).resolve().parent for each in found if each), None)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __enter__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="postgres-")), free_port()
        self.user, self.numbers = "nobody" if os.geteuid() == 0 else None, itertools.count()
        if self.user:  # PostgreSQL refuses to run as root
            shutil.chown(self.folder, self.user)
        (self.folder / "password").write_text(PASSWORD)
        self.run(
            "initdb", "-D", "data", "-U", "shop", "-A", "password", "--pwfile=password", "--no-sync"
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def run(self, program, *arguments, check=True):
        options = {
            "cwd": self.folder,
            "user": self.user,
            "env": os.environ | {"PGPASSWORD": PASSWORD},
        }
        subprocess.run(
            [programs() / program, *arguments], stdout=subprocess.DEVNULL, check=check, **options
        )

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k ''"
        self.run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "start")

    def stop(self):
        """As a crash would."""
        self.run("pg_ctl", "-D", "data", "-m", "immediate", "stop", check=False)

    @property
    def pid(self):
        return int((self.folder / "data" / "postmaster.pid").read_text().split()[0])

    def database(self, *options):
        """The URL of a new one."""
        name = f"shop{next(self.numbers)}"
        self.run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "shop", *options, name)
        return f"postgresql://shop:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    @contextlib.contextmanager
    def pooled(self, program):
        """The URL of a new database behind PgBouncer, whose two sessions all clients share."""
        url, port = self.database(), free_port()
        (self.folder / "users").write_text(f'"shop" "{PASSWORD}"')
        (self.folder / "pooler.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\npool_mode = transaction\n"
            "default_pool_size = 2\nserver_round_robin = 1\n"
        )
        with subprocess.Popen(
            [program, "-q", "pooler.ini"], cwd=self.folder, user=self.user
        ) as pooler:
            try:
                while pooler.poll() is None:
                    with (
                        contextlib.suppress(OSError),
                        socket.create_connection(("127.0.0.1", port)),
                    ):
                        break
                    time.sleep(0.05)
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.kill()

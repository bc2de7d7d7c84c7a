"""A PostgreSQL server of the tests' own, on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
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

    def database(self):
        """The URL of a new one."""
        name = f"shop{next(self.numbers)}"
        self.run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "shop", name)
        return f"postgresql://shop:{PASSWORD}@127.0.0.1:{self.port}/{name}"

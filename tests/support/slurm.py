"""A real, throw-away Slurm with the users alice and bob, and nodes node01, node02 and so on."""

import contextlib
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from support import needs

SCRIPT = Path(__file__).with_name("slurm-sandbox")
CLIENTS = ("squeue", "scontrol", "sacct", "sbatch", "scancel", "sinfo", "srun")


def wait_for(condition, seconds=90):
    deadline, pause = time.monotonic() + seconds, 0.002
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting at {condition.__code__}"
        time.sleep(pause := min(2 * pause, 0.2))
    return result


class Slurm:
    """Its network is private. A program outside it reaches it with `bin` first on its PATH, or
    through `rest_url`; `command(...)` runs a program inside it."""

    def __init__(self, folder):
        self.folder = folder
        self.work = folder / "work"
        self.bin = folder / "bin"
        self.rest_url = f"unix://{folder}/rest/rest.sock"

    def command(self, *words, user=None):
        return [str(SCRIPT), "exec", str(self.folder), *(["-u", user] if user else []), *words]

    def in_network(self):
        """Words that start a program, under its own process id, where hooks can reach it."""
        return ["nsenter", "--net", "-t", (self.folder / "init.pid").read_text().split()[0]]

    def run(self, *words, user=None):
        command, environment = self.command(*words, user=user), {"PATH": needs.SEARCH_PATH}
        done = subprocess.run(
            command, cwd=self.work, env=environment, capture_output=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode(errors="replace")

    def submit(self, *options, script="sleep 600", user="alice", wait=True):
        """Returns the job's id, by default once it runs."""
        job_id = self.run("sbatch", "--parsable", *options, "--wrap", script, user=user).strip()
        if wait:
            wait_for(lambda: set(self.states(job_id)) - {"PENDING", "CONFIGURING"})
        return job_id

    def states(self, job_id):
        return self.run("squeue", "-h", "-t", "all", "-j", job_id, "-o", "%T").split()

    def clear(self):
        for user in ("alice", "bob", "root"):
            self.run("scancel", "--user", user)
        wait_for(lambda: not self.run("squeue", "-h"))

    def token_file(self, user="root", seconds=3600):
        path = self.folder / f"{user}-{seconds}.jwt"
        path.write_text(self.run("scontrol", "token", f"username={user}", f"lifespan={seconds}"))
        return path

    def write_clients(self, folder, user=None):
        """Stand-ins for Slurm's commands that step into the sandbox, as `user`."""
        folder.mkdir()
        for name in CLIENTS:
            words = " ".join(self.command(needs.program(name), user=user))
            (folder / name).write_text(f'#!/bin/sh\ncd {self.work}\nexec {words} "$@"\n')
            (folder / name).chmod(0o755)
        return folder


@contextlib.contextmanager
def sandbox(nodes=3, rest=False, accounting=False, conf=()):
    """`conf` holds more lines for slurm.conf."""
    needs.root()
    daemons = ["munged", "slurmctld", "slurmd", "ss"] + ["slurmrestd"] * rest
    for name in daemons + ["slurmdbd", "mariadbd"] * accounting:
        needs.program(name)
    options = ["-n", str(nodes)] + ["--rest"] * rest + ["--dbd"] * accounting
    for line in conf:
        options += ["--conf", line]
    slurm = Slurm(Path(tempfile.mkdtemp(prefix="slurm-", dir="/tmp")))  # every user must reach it
    try:
        subprocess.run([SCRIPT, "start", slurm.folder, *options], check=True)
        slurm.write_clients(slurm.bin)
        yield slurm
    finally:
        subprocess.run([SCRIPT, "stop", slurm.folder], check=True)
        shutil.rmtree(slurm.folder)

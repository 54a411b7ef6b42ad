"""Finds a batch job's output file, and adds to it with no more right than its owner has."""

import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path

_NO_TASK = "4294967294"  # what Slurm writes for %a outside an array
_MAX_WIDTH = 10


def output_path(environment: Mapping[str, str], name: str, alias: str) -> Path:
    """Expands sbatch's file name pattern. An Epilog is not told the job's name or array ids."""
    job_id = environment["SLURM_JOB_ID"]
    array_id, _, task = alias.partition("_") if "_" in alias else (job_id, "", "")
    numbers = {"j": job_id, "J": job_id, "A": array_id, "a": task or _NO_TASK, "n": "0", "t": "0"}
    numbers["b"] = numbers["a"][-1]
    node = environment["SLURMD_NODENAME"]
    words = {"x": name, "u": environment["SLURM_JOB_USER"], "N": node, "s": "batch", "%": "%"}

    def expand(field: re.Match[str]) -> str:
        if field[2] in numbers:
            return numbers[field[2]].zfill(min(int(field[1] or 0), _MAX_WIDTH))
        return words.get(field[2], field[0])

    pattern = environment.get("SLURM_JOB_STDOUT") or ("slurm-%A_%a.out" if task else "slurm-%j.out")
    if "\\" in pattern:  # any backslash switches every field off
        path = re.sub(r"\\(.?)", r"\1", pattern)
    else:
        path = re.sub(r"%([0-9]*)(.)", expand, pattern)
    return Path(environment["SLURM_JOB_WORK_DIR"], path)


def append_as(user: str, uid: int, gid: int, path: Path, text: str) -> None:
    """Becomes the user for good. Never creates a file, nor touches any but their own plain one."""
    if os.geteuid() != uid:
        os.initgroups(user, gid)
        os.setgid(gid)
        os.setuid(uid)
    if not _is_own_file(path.lstat(), uid):  # merely opening a FIFO would disturb its reader
        return
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK)
    with os.fdopen(descriptor, "ab") as output:
        if _is_own_file(os.fstat(descriptor), uid):
            output.write(text.encode())


def _is_own_file(status: os.stat_result, uid: int) -> bool:
    return stat.S_ISREG(status.st_mode) and status.st_uid == uid

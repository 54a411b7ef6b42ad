"""Installs the hook where the user slurm can run it, which a checkout under /root is not."""

import shutil
import subprocess
import sys
from pathlib import Path

import zmq

from rackwatch.plugins.slurm import hook
from support import needs

MODULES = ("hook.py", "hook_client.py", "job_output.py")


def public_python():
    for python in (Path(sys.executable).resolve(), Path("/usr/bin/python3")):
        if python.exists() and all(folder.stat().st_mode & 1 for folder in python.parents):
            code = "import sys; print(sys.hexversion >> 16)"
            if int(subprocess.check_output([python, "-c", code])) == sys.hexversion >> 16:
                return python
    return needs.lacking("this version of Python where every user can run it")


def install_hook(folder):
    """Gives the program, which looks for its keys in `folder/keys`."""
    package = folder / "rackwatch/plugins/slurm"
    package.mkdir(parents=True)
    for name in MODULES:
        shutil.copy(Path(hook.__file__).with_name(name), package)
    for library in ("zmq", "pyzmq.libs"):
        shutil.copytree(Path(zmq.__file__).parents[1] / library, folder / library)
    program = folder / "rackwatch-hook"
    program.write_text(
        f"#!{public_python()} -S\nimport os, sys\n"
        f"os.environ['RACKWATCH_HOOK_DIR'] = '{folder}/keys'\n"
        "from rackwatch.plugins.slurm.hook import main\nsys.exit(main())\n"
    )
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    program.chmod(0o755)
    return program

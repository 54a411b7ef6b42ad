"""Runs a test module on a throw-away host that a real systemd has booted. See systemd-host."""

import os
import site
import subprocess
import sys
from pathlib import Path

from support import needs

SYSTEM_PYTHON = "/usr/bin/python3"
# Stands for `pip install`: the services may not look under /root or /home, where we may be.
SET_UP = f"""
set -e
{SYSTEM_PYTHON} -m venv --without-pip /opt/rackwatch
cd /opt/rackwatch
printf '/opt/source\\n/opt/packages\\n' >"$(echo lib/*/site-packages)/test.pth"
printf '#!/opt/rackwatch/bin/python\\nimport rackwatch.cli.main as m; m.main()' >bin/rackwatch
chmod +x bin/rackwatch
cd /opt/source/rackwatch
exec /opt/rackwatch/bin/python -m pytest -q -x -p no:cacheprovider --tb=short "$@"
"""


def run_on_host(module, scratch, *pytest_flags):
    needs.root()
    for program in ("systemctl", "rsyslogd", "unshare", "ip", SYSTEM_PYTHON):
        needs.program(program)
    version = "Python {}.{}.".format(*sys.version_info)
    if not subprocess.check_output([SYSTEM_PYTHON, "-V"], text=True).startswith(version):
        needs.lacking(f"{SYSTEM_PYTHON} to be {version}x, as this one is")
    mounts = f"{needs.CHECKOUT}:/opt/source/rackwatch {site.getsitepackages()[0]}:/opt/packages"
    host = Path(__file__).with_name("systemd-host")
    return subprocess.run(
        [
            host,
            scratch,
            "bash",
            "-c",
            SET_UP,
            "-",
            module.relative_to(needs.CHECKOUT),
            *pytest_flags,
        ],
        env=os.environ | {"HOST_MOUNTS": mounts, "PATH": needs.SEARCH_PATH},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=900,
    )

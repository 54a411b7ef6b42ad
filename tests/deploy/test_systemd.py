from pathlib import Path

from support.systemd import run_on_host


def test_the_deployment_guide_on_a_real_systemd(tmp_path):
    done = run_on_host(Path(__file__).with_name("on_host.py"), tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr

"""Runs the installed `rackwatch` command."""

import json
import subprocess

from support import needs


def rackwatch(*words, code=0, **options):
    command = [needs.program("rackwatch"), *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
    return done


def alerts_of(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def pages_of(done):
    return [alert for alert in alerts_of(done) if alert["tier"] != "CANDIDATE"]

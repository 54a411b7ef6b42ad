"""Against a real Prometheus, which scrapes a real node_exporter.

With no GPU at hand, that exporter's text-file collector serves DCGM's metrics.
"""

import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests
import yaml
from support import needs

from rackwatch.agent.devices import devices_of, rack_named
from rackwatch.core.config.loading import load_config
from rackwatch.core.errors import InputError
from rackwatch.lab.emulator.certificates import self_signed
from rackwatch.lab.site import free_port
from rackwatch.plugins.source import Blind, Gap

DCGM = """\
DCGM_FI_DEV_GPU_UTIL{gpu="0",modelName="A100"} 90
DCGM_FI_DEV_GPU_UTIL{gpu="1",modelName="A100"} 10
DCGM_FI_DEV_POWER_USAGE{gpu="0",GPU_I_ID="1"} 250.5
DCGM_FI_DEV_POWER_USAGE{gpu="0",GPU_I_ID="2"} 250.5
DCGM_FI_DEV_POWER_USAGE{gpu="1",GPU_I_ID="1"} 60
DCGM_FI_DEV_GPU_TEMP{gpu="0"} 71
DCGM_FI_DEV_GPU_TEMP{gpu="1"} 38
"""
PASSWORD, PASSWORD_BCRYPT = "sesame", "$2b$04$JUoseiRQ8wZKTPc7KWqJHuqnqoMq3FW9Sr2/O0EvgjvZQjtkWvihe"


def start(stack, *command):
    process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
    stack.callback(process.kill)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The options that reach it: HTTPS, a password and a path prefix."""
    exporter, prometheus = needs.program("prometheus-node-exporter"), needs.program("prometheus")
    folder = tmp_path_factory.mktemp("prometheus")
    target, address = (f"127.0.0.1:{free_port()}" for _ in range(2))
    instances = ("c1.example.org:9100", "c2", "c10:9100")
    targets = [{"targets": [target], "labels": {"instance": name}} for name in instances]
    scrape = {"job_name": "node", "scrape_interval": "1s", "static_configs": targets}
    tls = {"cert_file": "ca.pem", "key_file": "key.pem"}
    web = {"tls_server_config": tls, "basic_auth_users": {"rackwatch": PASSWORD_BCRYPT}}
    certificate, key = self_signed()
    for name, text in {
        "main.yml": yaml.safe_dump({"scrape_configs": [scrape]}),
        "web.yml": yaml.safe_dump(web),
        "dcgm.prom": DCGM,
        "password": f"{PASSWORD}\n",
        "ca.pem": certificate.decode(),
        "key.pem": key.decode(),
    }.items():
        (folder / name).write_text(text)
    collectors = ("cpu", "meminfo", "loadavg", "netdev", "diskstats", "textfile")
    options = {
        "url": f"https://{address}/metrics-db",
        "ca_file": str(folder / "ca.pem"),
        "username": "rackwatch",
        "password_file": str(folder / "password"),
    }
    with ExitStack() as stack:
        start(
            stack,
            *(exporter, f"--web.listen-address={target}", "--collector.disable-defaults"),
            *(f"--collector.{name}" for name in collectors),
            f"--collector.textfile.directory={folder}",
        )
        start(
            stack,
            *(prometheus, f"--config.file={folder}/main.yml", f"--storage.tsdb.path={folder}/data"),
            *(f"--web.listen-address={address}", f"--web.config.file={folder}/web.yml"),
            "--web.route-prefix=/metrics-db",
        )
        wait_for_scrapes(options, len(instances))
        yield options


def wait_for_scrapes(options, targets):
    session = requests.Session()
    session.trust_env, session.verify = False, options["ca_file"]
    session.auth = "rackwatch", PASSWORD
    query = {"query": "count_over_time(node_load5[2m]) >= 3"}
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        try:
            answer = session.get(f"{options['url']}/api/v1/query", params=query, timeout=10).json()
            if len(answer["data"]["result"]) == targets:
                return
        except requests.RequestException:
            pass
        time.sleep(0.2)
    pytest.fail("Prometheus scraped nothing")


@pytest.fixture
def device(tmp_path):
    with ExitStack() as stack:

        def device(options, nodes="c[1-3]", speed=1e-9):  # the minute never turns
            racks = {"r1": {"nodes": nodes, "sources": {"prometheus": options}}}
            config = {"state_dir": str(tmp_path), "racks": racks, "clock": {"speed": speed}}
            (tmp_path / "site.yaml").write_text(yaml.safe_dump(config))
            (found,) = devices_of(rack_named(load_config(tmp_path / "site.yaml"), "r1"))
            stack.callback(found.close)
            return found

        yield device


def test_node_exporter_gives_this_machines_readings_for_the_racks_nodes_only(server, device):
    signals = device(server).read().signals
    assert set(signals) == {"c1", "c2"}
    memory = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    used = 100 * (1 - int(memory["MemAvailable:"]) / int(memory["MemTotal:"]))
    assert signals["c1"]["mem_used_pct"] == pytest.approx(used, abs=20)
    assert 0 <= signals["c1"]["cpu_util_pct"] <= 100
    assert {"cpu_load", "cpu_iowait_pct"} <= set(signals["c1"])


def test_dcgm_counts_each_gpu_once_and_from_one(server, device):
    signals = device(server | {"presets": ["dcgm"]}).read().signals
    expected = {"gpu_util_pct": 50, "gpu_power_w": 310.5, "gpu1_temp_c": 71, "gpu2_temp_c": 38}
    assert signals["c2"] == expected


def test_own_queries_add_and_drop_signals_and_never_guess(server, device, caplog):
    queries = {
        "gpu_power_w": None,
        "gpuN_temp_c": None,
        "scraped": "up",
        "undefined": "up{$nodes} * 0 / 0",
        "ambiguous": "DCGM_FI_DEV_GPU_TEMP{$nodes}",
    }
    signals = device(server | {"presets": ["dcgm"], "queries": queries}).read().signals
    assert signals == dict.fromkeys(("c1", "c2"), {"gpu_util_pct": 50, "scraped": 1})  # noqa: RUF024
    assert "ambiguous is left out" in caplog.text


def test_it_asks_once_a_minute(server, device):
    frozen, racing = device(server), device(server, speed=1e6)
    assert [bool(frozen.read().signals) for _ in range(2)] == [True, False]
    assert [bool(racing.read().signals) for _ in range(2)] == [True, True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"queries": {"broken": "sum("}}, "refuses the query for broken: .*parse error"),
        ({"queries": {"scalar": "1"}}, "no instant vector for scalar"),
        ({"username": "stranger"}, "refuses the login"),
        ({"username": None}, "refuses the login"),
        ({"ca_file": None}, "certificate"),
    ],
)
def test_what_needs_a_person_is_a_blind_spot(server, device, change, message):
    with pytest.raises(Blind, match=message) as caught:
        device(server | change).read()
    assert PASSWORD not in str(caught.value)


def test_unknown_nodes_and_a_stopped_server_are_gaps(server, device):
    with pytest.raises(Gap, match="instance label"):
        device(server, nodes="other[1-2]").read()
    with pytest.raises(Gap):
        device({"url": f"http://127.0.0.1:{free_port()}"}).read()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"url": "prometheus:9090"}, "not an address"),
        ({"preset": "dcgm"}, "the keys are url, presets"),
        ({"presets": ["ipmi"]}, "use node_exporter or dcgm"),
        ({"presets": []}, "nothing would be read"),
        ({"queries": {"IB errors": "x"}}, "not a signal name"),
        ({"password_file": "/token"}, "in clear"),
        ({"ca_file": "ca.pem"}, "absolute"),
    ],
)
def test_bad_options_are_refused_with_their_place(device, change, message):
    with pytest.raises(InputError, match=f"racks.r1.sources.prometheus: .*{message}"):
        device({"url": "http://127.0.0.1:9090"} | change)

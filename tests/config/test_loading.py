import pytest

from rackwatch.core.alerts import Kind
from rackwatch.core.config.loading import MAX_BYTES, load_config
from rackwatch.core.errors import InputError

RACK = '{nodes: "c[01-16]", bmc: "https://{node}-bmc"}'
RACKS = f"racks:\n  r01: {RACK}\n"
SMALLEST = f"""\
state_dir: /var/lib/rackwatch
controller: {{address: "tcp://127.0.0.1:7470"}}
syslog: {{address: "udp://127.0.0.1:514"}}
slurm: {{source: none}}
{RACKS}"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "site.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path)

    return load


def test_the_smallest_configuration(load):
    config = load(SMALLEST)
    assert len(config.racks["r01"].node_names) == 16
    assert (config.slurm.source, config.syslog.address) == ("none", "udp://127.0.0.1:514")


@pytest.mark.parametrize(
    "saved",
    [
        SMALLEST.encode("utf-8-sig"),
        SMALLEST.encode("utf-16"),
        SMALLEST.replace("\n", "\r\n"),
        SMALLEST.replace("\n", "  \n\n"),
        "---\n# Salle des machines, côté nord\n" + SMALLEST + "...\n",
        SMALLEST.rstrip(),
        SMALLEST + "paging:\n  # observe_only: true\nweb: {}\n",
        SMALLEST.replace('"c[01-16]"', '" c[01-16] "'),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(load, saved):
    assert load(saved) == load(SMALLEST)


@pytest.mark.parametrize("name", ["01", "010", "7", "1.10", "1e3", "no", "null", "2024-01-01"])
def test_a_rack_keeps_the_name_that_was_typed(load, name):
    assert list(load(f"racks:\n  {name}: {RACK}").racks) == [name]


def test_values_are_read_by_their_settings_type(load):
    config = load(
        RACKS + "paging: {observe_only: Yes, max_pages: '7', routes: {idle_power: CRIT,\n"
        "  fan_drop: {confirmed: warning}}}\nweb: {hostnames: head1}\n"
        "agent: {redfish: {username: 007, password_file: p}}"
    )
    assert config.paging.observe_only is True
    assert config.paging.max_pages == 7
    assert config.paging.routes == {Kind.IDLE_POWER: "crit", "fan_drop": {"CONFIRMED": "warning"}}
    assert config.web.hostnames == ("head1",)
    assert config.agent.redfish.username == "007"


def test_anchors_and_merges_work(load):
    racks = load(f"racks:\n  a: &a {RACK}\n  b: {{<<: *a, nodes: d01}}").racks
    assert (racks["b"].nodes, racks["b"].bmc) == ("d01", "https://{node}-bmc")


def test_a_relative_path_is_a_credential_or_else_lies_beside_the_file(load, tmp_path, monkeypatch):
    text = RACKS + "agent: {redfish: {username: u, password_file: secrets/bmc}}"
    credential = tmp_path / "run/secrets_bmc"
    credential.parent.mkdir()
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(credential.parent))
    assert load(text).agent.redfish.password_file == tmp_path / "secrets/bmc"
    credential.touch()
    assert load(text).agent.redfish.password_file == credential


BAD = [
    (RACKS + "sylog: {}", "line 3: sylog: unknown key: did you mean syslog?"),
    (RACKS + "paging:\n  colour: red", "line 4: paging.colour: unknown key: check its indent"),
    (RACKS + "paging: {max_pages: 0}", "max_pages: '0' will not do: write a whole number, at l"),
    (RACKS + "paging: {max_pages: }", "paging.max_pages: has no value"),
    (RACKS + "paging: {observe_only: maybe}", "write true or false"),
    (RACKS + "paging: {routes: {fans: crit}}", "paging.routes: 'fans' will not do: write one of"),
    (RACKS + "paging: {routes: {fan_drop: loud}}", "routes.fan_drop: 'loud' will not do"),
    (RACKS + "paging: {routes: {fan_drop: {CANDIDATE: crit}}}", "one of CONFIRMED, CRITICAL"),
    (RACKS + "syslog: udp://host", "syslog: 'udp://host' will not do: write `key: value` pairs"),
    (RACKS + "syslog: {address: 'host:514'}", "line 3: syslog: address 'host:514' is not"),
    (RACKS + "syslog: {address: 'tcp://host:99999'}", "tcp://HOST:514"),
    (RACKS + "syslog: {address: 'tcp://host', ca_file: ca}", "start the address with tls://"),
    (RACKS + f"  r01: {RACK}", "line 3: racks.r01: also on line 2: keep one"),
    (RACKS + RACKS, "line 3: racks: also on line 1"),
    (RACKS + "  r02: {nodes: 'c[15-20]', bmc: 'https://{node}'}", "c[15-16] is in racks.r01"),
    ("racks: {r01: {nodes: c1 c2, bmc: 'https://b'}}", "'c1 c2' is no host name"),
    (f"racks:\n  ../x: {RACK}", "'../x' cannot name a rack"),
    ("racks:\n  r01: {bmc: 'https://b'}", "racks.r01.nodes: missing: add it. The rack's nodes"),
    ("racks:\n  r01: {nodes: 'c[01-', bmc: 'https://b'}", "racks.r01: 'c[01-' is not a hostlist"),
    ("racks:\n  r01: {nodes: [c01, c02]}", "racks.r01.nodes: a list will not do: write text"),
    ("racks:\n  r01: {nodes: c[01-16], bmc: x}", "quote any value that holds [ ]"),
    ("racks:\n  r01:\n    nodes: “c01”", "curly quotes"),
    ("racks:\n  r01:\n    nodes: !include x", "the tag !include is not supported"),
    ("racks:\n\tr01: {}", "line 2, column 1: this is not YAML"),
    ("racks:", "racks is empty"),
    ("- a", "a list will not do"),
    ("# nothing\n", "is empty"),
    ("# côté\n".encode("latin-1") + RACKS.encode(), "save it as UTF-8"),
    ("racks: &a {<<: *a}", "nests too deeply"),
    (b"#" * (MAX_BYTES + 1), "is over 4 MB"),
]


@pytest.mark.parametrize(("content", "message"), BAD, ids=[message for _, message in BAD])
def test_a_bad_file_is_refused_with_its_place_and_cure(load, tmp_path, content, message):
    with pytest.raises(InputError) as caught:
        load(content)
    assert str(caught.value).startswith(str(tmp_path / "site.yaml"))
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)


def test_aliases_cannot_blow_a_small_file_up(load, monkeypatch):
    monkeypatch.setattr("rackwatch.core.config.building.MAX_VALUES", 10_000)
    levels = "".join(f", k{n + 1}: &k{n + 1} [{f'*k{n},' * 9}]" for n in range(12))
    with pytest.raises(InputError, match="aliases make over"):
        load(f"racks: {{r: {{nodes: c1, sources: {{s: {{k0: &k0 [1]{levels}}}}}}}}}")


def test_a_missing_file_points_to_init(tmp_path):
    with pytest.raises(InputError, match="rackwatch init"):
        load_config(tmp_path / "absent.yaml")

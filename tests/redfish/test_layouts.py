"""Ways to lay a service out, of which there is no capture."""

import pytest
from support.redfish import server

from rackwatch.lab.emulator.resources import CHASSIS, REPORTS, ROOT, SYSTEM, collection, link

EXPANDED = "?$expand=.($levels=1)"
SENSORS = {
    "power_total_power": ("total power", "W", 410),
    "power_ps0_input": ("ps0 input power", "W", 205),
    "temperature_inlet": ("inlet temp", "Cel", 22),
    "temperature_outlet": ("outlet temp", "Cel", 36),
    "temperature_cpu0": ("Die CPU0", "Cel", 55),
    "temperature_cpu1": ("Die CPU1", "Cel", 57),
    **{f"fantach_{n}": (f"fan{n} 0", "{rev}/min", 8000 + n) for n in range(3)},
}
SIGNALS = {
    "power_w": 410,
    "inlet_temp_c": 22,
    "exhaust_temp_c": 36,
    "power_on": 1,
    "cpu1_temp_c": 55,
    "cpu2_temp_c": 57,
    "fan1_rpm": 8000,
    "fan2_rpm": 8001,
    "fan3_rpm": 8002,
}


def modern_server(**more):
    bodies = {
        f"{CHASSIS}/Sensors/{key}": {"Name": name, "ReadingUnits": unit, "Reading": value}
        for key, (name, unit, value) in SENSORS.items()
    }
    tree = server(Sensors=collection(*bodies), **more) | bodies
    tree[ROOT]["ProtocolFeaturesSupported"] = {"ExpandQuery": {"NoLinks": True, "Levels": True}}
    return tree, [link(url) | body for url, body in bodies.items()]


def requests_in_a_poll(bench):
    bench.read()
    heard = bench.gets()
    assert bench.signals(after_s=0) == SIGNALS
    return bench.gets() - heard


def test_an_expanded_collection_takes_one_request(bench):
    tree, members = modern_server()
    bench.serve(tree | {f"{CHASSIS}/Sensors{EXPANDED}": {"Members": members}})
    assert requests_in_a_poll(bench) == 1
    members.reverse()
    assert bench.signals() == SIGNALS


@pytest.mark.parametrize("flaw", ["refused", "ignored", "cut short", "lossy"])
def test_a_flawed_expansion_is_not_relied_on(bench, flaw):
    tree, members = modern_server()
    tree[f"{CHASSIS}/Sensors{EXPANDED}"] = {
        "refused": None,
        "ignored": tree[f"{CHASSIS}/Sensors"],
        "cut short": {"Members": members[:4]},
        "lossy": {"Members": [link(it["@odata.id"]) | {"Name": it["Name"]} for it in members]},
    }[flaw]
    bench.serve(tree)
    assert requests_in_a_poll(bench) == 8


def test_the_subsystem_resources_keep_a_poll_short(bench):
    def excerpts(kind, field):
        return [
            {"DataSourceUri": f"{CHASSIS}/Sensors/{key}", field: value}
            for key, (_, _, value) in SENSORS.items()
            if key.startswith(kind)
        ]

    tree, _ = modern_server(
        EnvironmentMetrics={
            "PowerWatts": excerpts("power", "Reading")[0],
            "FanSpeedsPercent": excerpts("fan", "SpeedRPM"),
        },
        ThermalSubsystem={"ThermalMetrics": link(f"{CHASSIS}/ThermalMetrics")},
    )
    temperatures = {"TemperatureReadingsCelsius": excerpts("temp", "Reading")}
    bench.serve(tree | {f"{CHASSIS}/ThermalMetrics": temperatures})
    assert requests_in_a_poll(bench) == 2


def test_pages_are_followed_even_in_a_circle(bench):
    tree, members = modern_server()
    urls, first = [it["@odata.id"] for it in members], f"{CHASSIS}/Sensors"
    tree[first] = collection(*urls[:5]) | {"Members@odata.nextLink": f"{first}?$skip=5"}
    tree[f"{first}?$skip=5"] = collection(*urls[4:]) | {"Members@odata.nextLink": first}
    bench.serve(tree)
    assert bench.signals() == SIGNALS


def test_old_and_sloppy_firmware(bench):
    thermal = {
        "Temperatures": [
            {"Name": "01-Inlet Ambient", "CurrentReading": "19", "UpperThresholdCritical": 0},
            {"Name": "02-CPU 1", "ReadingCelsius": "N/A", "Status": None},
            {"Name": "CPU Temp", "ReadingCelsius": 255},
            "junk",
        ],
        "Fans": [
            {"FanName": "Fan 1", "CurrentReading": 23, "Units": "Percent"},
            {"FanName": "Fan 1", "CurrentReading": 24, "Units": "Percent"},
        ],
    }
    bench.serve(server(Thermal=thermal, Power={"PowerControl": {"PowerConsumedWatts": "152"}}))
    wanted = {"power_w": 152, "inlet_temp_c": 19, "fan1_pct": 23, "fan2_pct": 24, "power_on": 1}
    assert bench.signals() == wanted


def test_dell_reports_and_gpu_sensors(bench):
    def metric(context, name, value, second):
        return {
            "MetricId": name,
            "MetricValue": str(value),
            "Timestamp": f"2019-01-01T00:00:{second}Z",
            "Oem": {"Dell": {"ContextID": context}},
        }

    values = [
        metric("PowerMetrics", "TotalCPUPower", 230, 50),
        metric("PowerMetrics", "TotalCPUPower", 999, 10),
        metric("PowerMetrics", "TotalMemoryPower", 999, 10),
        metric("PowerMetrics", "TotalMemoryPower", 31, 50),
        metric("PowerMetrics", "SystemOutputPower", 800, 50),
        metric("Video.Slot.1-1", "PowerConsumption", 250_000, 50),
        metric("Video.Slot.4-1", "PowerConsumption", 150_000, 50),
        metric("Video.Slot.1-1", "GPUUsage", 80, 50),
        metric("Video.Slot.4-1", "GPUUsage", 20, 50),
        metric("Video.Slot.4-1", "GPUMemoryUsage", 7, 50),
    ]
    gpus = [{"Id": f"Video.Slot.{n}-1", "PrimaryGPUTemperatureCelsius": 60 + n} for n in (4, 1)]
    tree = server() | {
        f"{ROOT}/TelemetryService": {"MetricReports": link(REPORTS)},
        REPORTS: collection(f"{REPORTS}/All"),
        f"{REPORTS}/All": {"MetricValues": values},
        f"{SYSTEM}/GPUs": {"Members": gpus},
    }
    tree[ROOT]["TelemetryService"] = link(f"{ROOT}/TelemetryService")
    tree[SYSTEM]["Links"]["Oem"] = {"Dell": {"DellGPUSensorCollection": link(f"{SYSTEM}/GPUs")}}
    bench.serve(tree)
    assert bench.signals() == {
        "cpu_power_w": 230,
        "mem_power_w": 31,
        "gpu_power_w": 400,
        "gpu_util_pct": 50,
        "gpu1_temp_c": 61,
        "gpu2_temp_c": 64,
        "power_on": 1,
    }


def test_a_sled_never_takes_its_enclosures_power(bench):
    box = f"{ROOT}/Chassis/Box"
    tree = server() | {
        f"{ROOT}/Chassis": collection(box, CHASSIS),
        box: {"ChassisType": "Enclosure", "Power": link(f"{box}/P"), "Thermal": link(f"{box}/T")},
        f"{box}/P": {"PowerControl": [{"PowerConsumedWatts": 1900}]},
        f"{box}/T": {"Temperatures": [{"Name": "Ambient", "ReadingCelsius": 24}]},
    }
    tree[CHASSIS]["ChassisType"] = "Sled"
    bench.serve(tree)
    assert bench.signals() == {"inlet_temp_c": 24, "power_on": 1}


def test_nodes_of_one_bmc_can_name_their_systems(bench):
    tree = server()
    for kind in ("Systems", "Chassis"):
        tree[f"{ROOT}/{kind}"] = collection(*(f"{ROOT}/{kind}/N{n}" for n in range(3)))
    for n in range(3):
        tree[f"{ROOT}/Systems/N{n}"] = {"Id": f"N{n}"}
        tree[f"{ROOT}/Chassis/N{n}"] = {"Power": link(f"{ROOT}/P{n}")}
        tree[f"{ROOT}/P{n}"] = {"PowerControl": [{"PowerConsumedWatts": 100 + n}]}
    bench.serve(tree)
    systems = {"c1": f"{bench.url}{ROOT}/Systems/N2", "c2": f"{bench.url}{ROOT}/Systems/N0/"}
    bench.config = {"nodes": "c[1-2]", "bmc": systems}
    assert bench.read().signals == {"c1": {"power_w": 102}, "c2": {"power_w": 100}}
    assert bench.gets("/P1") == 1


def test_the_power_of_fans_is_never_the_nodes(bench):
    fan = {"Name": "Fan 1", "SpeedPercent": {"SpeedRPM": 7000}, "PowerWatts": {"Reading": 9}}
    cooling = {"ThermalMetrics": link(f"{CHASSIS}/Metrics"), "Fans": link(f"{CHASSIS}/Fans")}
    tree = server(ThermalSubsystem=cooling) | {
        f"{CHASSIS}/Metrics": {
            "PowerWatts": {"Reading": 54},
            "TemperatureSummaryCelsius": {"Ambient": {"Reading": 22}, "Internal": {"Reading": 39}},
        },
        f"{CHASSIS}/Fans": collection(f"{CHASSIS}/Fans/1"),
        f"{CHASSIS}/Fans/1": fan,
    }
    bench.serve(tree)
    assert bench.signals() == {"inlet_temp_c": 22, "fan1_rpm": 7000, "power_on": 1}


def test_older_processor_metrics_give_a_bare_temperature(bench):
    cpus = [f"{SYSTEM}/Processors/CPU{n}" for n in (0, 1)]
    tree = server() | {f"{SYSTEM}/Processors": collection(*cpus)}
    tree[SYSTEM]["Processors"] = link(f"{SYSTEM}/Processors")
    for n, cpu in enumerate(cpus):
        tree[cpu] = {"Metrics": link(f"{cpu}/M")}
        tree[f"{cpu}/M"] = {"TemperatureCelsius": 50 + n, "ThrottlingCelsius": 40}
    bench.serve(tree)
    assert bench.signals() == {"cpu1_temp_c": 50, "cpu2_temp_c": 51, "power_on": 1}

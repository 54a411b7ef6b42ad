"""Sensor names in the styles of makers of whom there is no capture."""

import pytest

from rackwatch.plugins.redfish.mapping import map_signals
from rackwatch.plugins.redfish.survey import Inventory

NAMES = {
    (
        "inlet_temp_c",
        "Cel",
    ): """Inlet_Temp, INLET_AIR_TEMP, Front Panel Temp, FP_TEMP_SENSOR, Ambient,
        TEMP_SENS_FRONT, Temp_Ambient_FP, 01-Front Ambient, inlettemp, Air Inlet, SysInletTemp,
        Inlet1 Temp, Ambient Virtual Temp, Chassis Intake""",
    ("exhaust_temp_c", "Cel"): """Outlet_Temp, Exit Air Temp, Sys_Outlet_Temp, TEMP_SENS_REAR,
        MB_OUTLET_TEMP_C, 33-Chassis Exhaust, OutletTemp1""",
    ("cpu1_temp_c", "Cel"): """CPU0_Temp, Temp_CPU0, P1_TEMP_SENS, CPU1 Core Rem, Die CPU1, CPU1,
        Processor 1 Temp, p0_core0_temp, MB_CPU_TEMP_C, CPU0_SOC_TEMP, S0_Core_Temp, cputemp,
        Socket 0 Tctl, CPU1 Package Temperature""",
    ("gpu1_temp_c", "Cel"): """GPU0_PROC, GPU1 Temp, gpu0_core_temp, GPU_0_DIE_TEMP, OAM_0_TEMP,
        GPU1_TEMP_SENS, System Board GPU7 Temp, 30.1-PCI 1-GPU ASIC, GPU Temp 1, SLOT3_GPU_TEMP""",
    ("power_w", "W"): """Total_Power, SYS_POWER, Sys Power, PW Consumption, POWER_USAGE, Power,
        total_power, System Input Power, Pwr Consumption, Node Power""",
    ("cpu_power_w", "W"): "CPU_Power, CPU1 Power, p0_power, MB_CPU_PKG_PWR_W, Total CPU Power",
    ("mem_power_w", "W"): "Memory_Power, Mem Power, P0 DIMM Power",
    ("gpu_power_w", "W"): "GPU_0_POWER, Total GPU Power, GPU3 Power, OAM_2_PWR",
    ("fan1_rpm", "RPM"): "FAN1 F Speed, MOD1_FAN1_SPEED, FANA, fan0_0, BPB_FAN_1A, CPU1_FAN",
    (None, "Cel"): """P1 Therm Margin, CPU1 DTS, CPU0_Margin_Temp, Tjmax CPU1, Tcontrol CPU1,
        CPU1 VDDQ Temp, CPU1 MEM Temp, CPU0_VR_Temp, PS1 Inlet Temp, RISER1_INLET_TMP, PSU2_AMB,
        Inlet Water Temp, Coolant Outlet, Temp_PCI_Inlet1, MB_INLET_TEMP_C, gpu0_mem_temp,
        GPU0 HBM Temp, GPU_0_TEMP_1, GPU1_TLIMIT, 20-CPU 1 Zone, System Temp, PCH_CPU_TEMP,
        BMC CPU Temp, M2_AMB_TEMP, Rear HD Max, FrontBP_MaxTemp, OCP Outlet, CPU1_ABCD""",
    (None, "W"): """PS1 Input Power, FAN_Power, Total Power Out, Power Cap, Peak Power, HDD Power,
        CPU0_VCCIN_PWR, GPU0 Power Limit, GPU0 HBM Power, Average Power, Standby Power""",
    (None, "RPM"): "Pump 1, FAN1 Target, Fan Status",
    (None, "%"): "FAN1_PWM, BMC CPU Usage, IO Usage, Humidity",
}


def mapped(*sensors):
    node = Inventory("node")
    for name, unit, *context in sensors:
        body = {
            "Name": name,
            "ReadingUnits": unit,
            "Reading": 40,
            "PhysicalContext": "".join(context),
        }
        node.see(name, body)
    series = map_signals(node).series
    return {signal: [point.url for point in it.points] for signal, it in series.items()}


@pytest.mark.parametrize(("signal", "unit"), NAMES)
def test_names(signal, unit):
    names = [name.strip() for name in NAMES[signal, unit].split(",")]
    found = {name: list(mapped((name, unit))) for name in names}
    assert found == dict.fromkeys(names, [signal] if signal else [])


def test_parts_are_numbered_from_one_in_their_own_order():
    names = ["GPU10 Temp", "GPU2 Temp", "GPU Temp", "GPU0 Temp"]
    assert mapped(*((name, "Cel") for name in names)) == {
        "gpu1_temp_c": ["GPU0 Temp"],
        "gpu2_temp_c": ["GPU2 Temp"],
        "gpu3_temp_c": ["GPU10 Temp"],
    }


def test_cores_stand_in_for_their_socket():
    names = ["Core 0 CPU1", "Core 1 CPU1", "Core 0 CPU2"]
    found = mapped(*((name, "Cel") for name in names))
    assert found == {"cpu1_temp_c": names[:2], "cpu2_temp_c": names[2:]}


def test_a_total_is_never_added_to_its_parts():
    found = mapped(("CPU0 Power", "W"), ("CPU Total Power", "W"), ("CPU1 Power", "W"))
    assert found == {"cpu_power_w": ["CPU0 Power", "CPU1 Power"]}


def test_the_context_decides_for_a_bare_name_unless_all_have_the_same():
    found = mapped(
        ("Temp 1", "Cel", "CPU"), ("TS 2", "Cel", "Intake"), ("Inlet", "Cel", "PowerSupply")
    )
    assert found == {"cpu1_temp_c": ["Temp 1"], "inlet_temp_c": ["TS 2"]}
    assert mapped(*((f"TS {n}", "Cel", "Intake") for n in range(3))) == {}

"""Whole replies in the styles of makers of whom there is no capture, read by `probe`.

A line is a sensor's name, its PhysicalContext if any, and the signal that it has to give, if any.
The sensors that must give nothing come first, so that none is passed over by luck.
"""

import pytest
from support.redfish import server

from rackwatch.agent.probe import probe_address
from rackwatch.core.config.racks import PduConfig
from rackwatch.lab.emulator.resources import CHASSIS, collection

MAKERS = {
    "Dell iDRAC 7 and 8": {
        "Cel": """System Board Inlet Temp @SystemBoard = inlet_temp_c
            System Board Exhaust Temp @SystemBoard = exhaust_temp_c
            CPU1 Temp @CPU = cpu1_temp_c; CPU2 Temp @CPU = cpu2_temp_c""",
        "RPM": "System Board Fan1A = fan1_rpm; System Board Fan1B = fan2_rpm",
        "W": "System Power Control = power_w",
    },
    "Dell iDRAC 9 and 10": {
        "Cel": """DIMM Socket A1 @MemorySubsystem; Max DIMM Temperature; PS1 Temp @PowerSupply
            Inlet Temp @SystemBoard = inlet_temp_c; Exhaust Temp @SystemBoard = exhaust_temp_c
            CPU0 Temp @CPU = cpu1_temp_c; System Board GPU7 Temp @SystemBoard = gpu1_temp_c""",
        "RPM": "Fan 1A @Fan = fan1_rpm",
        "W": "System Board Pwr Consumption @SystemBoard = power_w",
    },
    "HPE iLO 4": {
        "Cel": """04-P1 DIMM 1-6 @SystemBoard; 08-HD Max @SystemBoard; 10-Chipset @SystemBoard
            11-PS 1 Inlet @PowerSupply; 13-VR P1 @SystemBoard; 15-VR P1 Mem @SystemBoard
            21-PCI 1 @SystemBoard; 32-Front Ambient @Intake; 35-P/S 2 Zone @PowerSupply
            01-Inlet Ambient @Intake = inlet_temp_c; 02-CPU 1 @CPU = cpu1_temp_c
            03-CPU 2 @CPU = cpu2_temp_c; 43-Sys Exhaust @SystemBoard = exhaust_temp_c""",
    },
    "HPE iLO 5 and 6": {
        "Cel": """02-CPU 1 @CPU; 05-P1 PMM 1-6 @SystemBoard; 22-BMC @SystemBoard
            30.2-PCI 1-GPU Memory @SystemBoard; 01-Inlet Ambient @Intake = inlet_temp_c
            96-CPU 1 PkgTmp @CPU = cpu1_temp_c; 32-PCI 1 GPU @SystemBoard = gpu1_temp_c
            35-PCI 4 GPU @SystemBoard = gpu2_temp_c""",
    },
    "Lenovo XCC": {
        "Cel": """CPU1 DTS @CPU; CPU 1 Overtemp @CPU; DIMM 1 Temp @Memory; PCH Temp @SystemBoard
            Inlet Water Temp @Intake; Outlet Water Temp @Exhaust
            Ambient Temp @Intake = inlet_temp_c; CPU 1 Temp @CPU = cpu1_temp_c""",
        "RPM": "Fan 1 Front Tach = fan1_rpm; Fan 1 Rear Tach = fan2_rpm",
        "W": """CPU Sub-system Power @CPUSubsystem = cpu_power_w
            Memory Sub-system Power @MemorySubsystem = mem_power_w
            Server Power Control @Chassis = power_w""",
    },
    "Supermicro X10 and X11": {
        "Cel": """Vcpu1VRM Temp @CPU; VmemABVRM Temp @CPU; VRMCpu1 Temp @CPU; VRMP1ABC Temp @CPU
            P1-DIMMA1 Temp @Memory; System Temp @Intake; Peripheral Temp @Exhaust
            MB_10G Temp @SystemBoard; CPU1 Temp @CPU = cpu1_temp_c""",
        "RPM": "FAN1 = fan1_rpm; FANA = fan2_rpm",
    },
    "Supermicro X12 to X14, with no CPU reading": {
        "Cel": """CPU1_VRMIN Temp @CPU; CPU_VRM0 Temp @CPU; P1_VRMABCD Temp @CPU; VRMVNN Temp @CPU
            SOC_VRM Temp @CPU; P1_DIMMA~D Temp @CPU; VDDIO_VRM Temp @CPU; AOC_NIC1_Temp @Intake
            Inlet Temp @Intake = inlet_temp_c""",
    },
    "Cisco": {
        "Cel": """DDR4_P1_A1_TMP @Memory; PSU1_TEMP @PowerSupply; RISER1_INLET_TMP @Intake
            RISER1_OUTLETTMP @Exhaust; MLOM_TEMP; P1_TEMP_SENS @CPU = cpu1_temp_c
            FP_TEMP_SENSOR = inlet_temp_c""",
        "RPM": "MOD1_FAN1_SPEED = fan1_rpm",
    },
    "Fujitsu": {
        "Cel": """Systemboard 1 @SystemBoard; VR CPU1 @CPU; MEM A @Memory; PSU1 Inlet @Intake; BBU
            Ambient @Room = inlet_temp_c; CPU1 @CPU = cpu1_temp_c""",
        "RPM": "FAN1 SYS = fan1_rpm",
        "W": "PSU1 Power; Total Power Out; Total Power = power_w; CPU1 Power = cpu_power_w",
    },
    "Huawei": {
        "Cel": """CPU1 DTS; CPU1 Margin; CPU1 VDDQ Temp; CPU1 VRD Temp; CPU1 MEM Temp
            PS1 Inlet Temp; Disks Temp; Inlet Temp = inlet_temp_c; Outlet Temp = exhaust_temp_c
            CPU1 Core Rem = cpu1_temp_c; CPU2 Core Rem = cpu2_temp_c""",
    },
    "Inspur": {
        "Cel": """CPU0_Margin_Temp @CPU; CPU0_NVDIMM_T @CPU; CPU0_VR_Temp @CPU; PSU0_Temp
            OCP_Inlet_Temp @Intake; Inlet_Temp @Intake = inlet_temp_c
            CPU0_Temp @CPU = cpu1_temp_c; GPU0_Temp = gpu1_temp_c""",
        "W": "FAN_Power; Disk_Power; PSU0_PIN; PSU0_POUT; Total_Power = power_w",
    },
    "Intel, which gives only margins": {
        "Cel": """P1 Therm Margin @CPU; P1 DTS Therm Mgn @CPU; Agg Thrm Mrgn 1 @CPU
            P1 Therm Ctrl % @CPU; DIMM Thrm Mrgn 1 @Memory; BB P1 VR Temp @CPU; SSB Temp @CPU
            CPU1 PVCCFA Temp @CPU; CPU Board Temp @CPU; CPU1 TjMax @CPU
            BB Inlet Temp @Intake; BB Lft Rear Temp; HSBP 1 Temp @Intake
            Front Panel Temp = inlet_temp_c; Exit Air Temp = exhaust_temp_c""",
        "RPM": "System Fan 1A = fan1_rpm",
        "W": "PS1 Input Power @PowerSupply",
    },
    "ASUS": {
        "Cel": """TR1 Temperature @Intake; DIMMA1_Temp @Intake; PSU1 Over Temp @Intake
            CPU1 Temperature @Intake = cpu1_temp_c""",
        "RPM": "CPU_FAN1 = fan1_rpm; FRNT_FAN1 = fan2_rpm",
    },
    "ASRock Rack": {
        "Cel": """TEMP_CARD_SIDE @Intake; X570 Temp @Intake; Onboard LAN Temp @Intake
            TEMP_MB @SystemBoard; TEMP_DDR5_A1 @Memory; TEMP_CPU @CPU = cpu1_temp_c""",
    },
    "Quanta": {
        "Cel": """Temp_PCI_Inlet1 @Intake; Temp_CPU0_Inlet @CPU; Temp_VR_CPU0 @CPU; Temp_DIMM_AB
            Temp_Inlet_MB @Intake; Temp_Ambient_FP = inlet_temp_c; Temp_CPU0 @CPU = cpu1_temp_c""",
    },
    "Gigabyte": {
        "Cel": """CPU0_DTS; DIMMG0_TEMP; MB_TEMP1; VR_P0_TEMP; M2_G0_AMB_TEMP
            INLET_AIR_TEMP = inlet_temp_c; CPU0_TEMP = cpu1_temp_c; GPU0_PROC = gpu1_temp_c""",
    },
    "OpenBMC on Intel": {
        "Cel": """DTS CPU1; Tcontrol CPU1; Tthrottle CPU1; DIMM A1 CPU1; Core 0 CPU1
            CPU1 P12V PVCCIN VR Temp; Inlet BRD Temp; Die CPU1 = cpu1_temp_c
            Front Panel Temp = inlet_temp_c""",
        "RPM": "Fan 1 = fan1_rpm",
    },
    "OpenBMC on POWER": {
        "Cel": """p0 vdd temp; dimm0 temp; gpu0 mem temp; pcie; proc0 ioring temp
            Ambient Virtual Temp = inlet_temp_c
            proc0 core0 0 temp = cpu1_temp_c; gpu0 core temp = gpu1_temp_c""",
        "W": """p0 io power; p0 vdd power; ps0 input power; fan disk power; total power = power_w
            p0 power = cpu_power_w; p0 mem power = mem_power_w; gpu0 power = gpu_power_w""",
    },
    "Ampere": {
        "Cel": """S0 Core VRD Temp; S0 DIMM VRD Temp; S0 SoC VRD Temp; S0 DIMM CH0 Temp
            S0 SoC Temp = cpu1_temp_c; S1 SoC Temp = cpu2_temp_c; Ambient Temp = inlet_temp_c""",
    },
    "Cray XD": {
        "Cel": """CPU0_DIMM_TEMP; CDU Supply Temp @Intake; Inlet Liquid Temp @LiquidInlet
            Leak Sensor Temp @Intake; CPU0 Tctl @CPU = cpu1_temp_c""",
    },
    "NVIDIA DGX A100": {
        "Cel": """TEMP_GB_NVSW0; TEMP_IO0_IB0_P0; TEMP_PDB0; TEMP_PSU0; TEMP_MB_AD_CARD0
            TEMP_AMBIENT = inlet_temp_c; TEMP_CPU0 = cpu1_temp_c; TEMP_GB_GPU0 = gpu1_temp_c""",
        "RPM": "SPD_FAN_SYS1_F = fan1_rpm",
        "W": "PWR_PSU0; PWR_GB_HSC0; PWR_SYSTEM = power_w; PWR_GB_GPU0 = gpu_power_w",
    },
}


def sensors_of(maker):
    for unit, lines in MAKERS[maker].items():
        for line in lines.replace("\n", ";").split(";"):
            named, _, signal = line.strip().partition(" = ")
            name, _, context = named.partition(" @")
            yield unit, {"Name": name} | ({"PhysicalContext": context} if context else {}), signal


def as_thermal_and_power(maker):
    def listed(unit, field, value):
        return [body | {field: value} for its, body, _ in sensors_of(maker) if its == unit]

    thermal = {
        "Temperatures": listed("Cel", "ReadingCelsius", 40),
        "Fans": listed("RPM", "Reading", 5000),
    }
    return server(Thermal=thermal, Power={"PowerControl": listed("W", "PowerConsumedWatts", 200)})


def as_sensors(maker):
    bodies = {
        f"{CHASSIS}/Sensors/{n}": body | {"ReadingUnits": unit, "Reading": 40}
        for n, (unit, body, _) in enumerate(sensors_of(maker))
    }
    return server(Sensors=collection(*bodies)) | bodies


@pytest.mark.parametrize("maker", MAKERS)
def test_probe_takes_the_right_sensors_and_no_others(bench, maker):
    wanted = {signal: body["Name"] for _, body, signal in sensors_of(maker) if signal}
    for layout in (as_thermal_and_power, as_sensors):
        bench.serve(layout(maker))
        assert probe_address(PduConfig(address=bench.url), None).nodes[0].sensors == wanted

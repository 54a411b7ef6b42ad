"""Detection settings. Each `_floor` is the least departure that counts, however quiet the site."""

from typing import Annotated

from msgspec import Meta

from rackwatch.core.config.section import Section


def _positive(description: str) -> Meta:
    return Meta(gt=0, description=description)


class DetectionConfig(Section):
    detectors: Annotated[
        tuple[str, ...], Meta(description="Phase I detectors to train and run.")
    ] = ("iforest", "lstm-ae")
    detector_minutes: Annotated[
        int, _positive("Minutes between their runs. Each reads the last hour, and they cost most.")
    ] = 15
    retrain_days: Annotated[
        float, Meta(ge=0, description="Days between trainings once history is long; 0 is never.")
    ] = 7
    recovery_minutes: Annotated[
        float, _positive("A fault must be gone this long to recover, so flapping is one alert.")
    ] = 30

    chip_limit_c: Annotated[
        float, _positive("Hard limit of a CPU or GPU whose BMC states none. Healthy ones reach 85.")
    ] = 95
    inlet_limit_c: Annotated[
        float, _positive("Hard inlet limit where the BMC states none: the top of ASHRAE class A4.")
    ] = 45
    dropout_minutes: Annotated[
        float, _positive("Shorter gaps are ordinary: BMCs go away for minutes, and nodes reboot.")
    ] = 30
    stuck_minutes: Annotated[
        float, _positive("Quantised readings repeat by chance for shorter than this.")
    ] = 45

    spread: Annotated[
        float,
        _positive(
            "The edge of normal, in multiples of the 95th percentile of recent residuals. "
            "2.2 is 4.3 sigma for Gaussian noise, and grows with heavier tails."
        ),
    ] = 2.2
    idle_power_floor: Annotated[
        float, _positive("Share of idle power; daemons and health checks draw less.")
    ] = 0.07
    job_power_floor: Annotated[
        float, _positive("Share of node power; supply losses and fans vary by less.")
    ] = 0.06
    peer_floor: Annotated[
        float, _positive("Share of the peers' power; nodes of one job mostly differ by less.")
    ] = 0.10
    pdu_floor: Annotated[
        float, _positive("Share of PDU power; meters of either plane are good to a few percent.")
    ] = 0.04
    fan_floor: Annotated[
        float, Meta(gt=0, lt=1, description="Share of fan speed lost; fan curves differ by less.")
    ] = 0.3
    inlet_floor_c: Annotated[
        float, _positive("Inlet rise of a node or rack over its neighbours; sensors step by 1 C.")
    ] = 1.6
    room_floor_c: Annotated[
        float, _positive("Inlet rise of the whole room; chillers cycle by less.")
    ] = 2.5
    cpu_heat_floor_c: Annotated[
        float, _positive("Lasting CPU heat beyond the model; sensors step by 1 C.")
    ] = 1.6
    gpu_heat_floor_c: Annotated[
        float, _positive("GPU heat beyond the model; a GPU's share of the power is not measured.")
    ] = 4
    unallocated_cpu_floor: Annotated[
        float, _positive("Share of a node's CPUs in use but not allocated; daemons use less.")
    ] = 0.2
    leak_level_pct: Annotated[
        float, _positive("Memory growth below this level is left alone: many jobs just grow.")
    ] = 60

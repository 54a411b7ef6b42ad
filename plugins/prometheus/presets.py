"""Queries for the common exporters. docs/prometheus.md explains `$label`, `$nodes` and `N`."""


def _rate(metric: str, matchers: str) -> str:
    """`and` ends the rate with the first failed scrape, not two minutes later."""
    series = f"{metric}{{$nodes,{matchers}}}"
    return f"(rate({series}[2m]) and {series})"


def _cpu_share(mode: str) -> str:
    return f"avg by ($label) {_rate('node_cpu_seconds_total', f'mode={mode!r}')}"


def _traffic(inward: str, outward: str, devices: str) -> str:
    return f"sum by ($label) ({_rate(inward, devices)} + {_rate(outward, devices)})"


def _each_gpu(metric: str) -> str:
    """The exporter repeats a GPU's reading for each of its MIG slices and jobs."""
    return f"max by ($label, gpu) ({metric}{{$nodes}})"


PRESETS = {
    "node_exporter": {
        "cpu_util_pct": f"clamp_min(100 * (1 - {_cpu_share('idle')} - {_cpu_share('iowait')}), 0)",
        "cpu_iowait_pct": f"100 * {_cpu_share('iowait')}",
        "cpu_load": "node_load5{$nodes}",  # the average that Slurm reports
        # What is available includes the page cache, which is no leak.
        "mem_used_pct": "100 * (1 - node_memory_MemAvailable_bytes{$nodes}"
        " / node_memory_MemTotal_bytes{$nodes})",
        "net_bytes_per_s": _traffic(
            "node_network_receive_bytes_total",
            "node_network_transmit_bytes_total",
            'device=~"e.*|ib.*"',
        ),
        "disk_bytes_per_s": _traffic(
            "node_disk_read_bytes_total",
            "node_disk_written_bytes_total",
            'device!~"(dm-|md|loop).*"',
        ),
    },
    "dcgm": {
        "gpu_util_pct": f"avg by ($label) ({_each_gpu('DCGM_FI_DEV_GPU_UTIL')})",
        "gpu_power_w": f"sum by ($label) ({_each_gpu('DCGM_FI_DEV_POWER_USAGE')})",
        "gpuN_temp_c": _each_gpu("DCGM_FI_DEV_GPU_TEMP"),
    },
}

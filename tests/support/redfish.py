"""A small Redfish tree to hang readings on."""

from rackwatch.lab.emulator.resources import CHASSIS, ROOT, SYSTEM, collection, link


def server(**chassis):
    return {
        ROOT: {"Systems": link(f"{ROOT}/Systems"), "Chassis": link(f"{ROOT}/Chassis")},
        f"{ROOT}/Systems": collection(SYSTEM),
        f"{ROOT}/Chassis": collection(CHASSIS),
        SYSTEM: {"Id": "1", "PowerState": "On", "Links": {"Chassis": [link(CHASSIS)]}},
        CHASSIS: {"ChassisType": "RackMount"}
        | {name: link(f"{CHASSIS}/{name}") for name in chassis},
        **{f"{CHASSIS}/{name}": body for name, body in chassis.items()},
    }

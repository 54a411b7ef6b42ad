"""What each physical model predicts, and from what."""

from enum import IntEnum
from typing import NamedTuple

from rackwatch.models.preprocess.channels import C, Channel


class Model(IntEnum):
    POWER = 0
    IDLE = 1
    OUTLET = 2
    INLET = 3
    CPU = 4
    TOP_CPU = 5
    GPU = 6
    TOP_GPU = 7
    FAN = 8
    GPU_GAP = 9
    SLOW_CPU = 10


Choice = tuple[tuple[Channel, ...], ...]  # the first set that a node has is used


class Relation(NamedTuple):
    target: Channel
    needs: Choice = ((),)  # with none of these, there is no model
    helps: tuple[Choice, ...] = ()
    smoothing_min: float = 0.1
    common_shift: float = 0  # this much, shared by a node's whole type, is firmware or season
    varies_by_job: bool = False  # so a few jobs say little about the next


_POWER = (C.POWER, C.POWER_LAG, C.POWER_SOAK, C.LOG_POWER)
_CPU_POWER = (C.CPU_POWER, C.CPU_POWER_LAG, C.CPU_POWER_SOAK)
_GPU_POWER = (C.GPU_POWER, C.GPU_POWER_LAG, C.GPU_POWER_SOAK)
_GPU_USE = (C.GPU_USE, C.GPU_USE_LAG, C.GPU_USE_SOAK)
_CPU_USE = (C.CPU_USE, C.ROOT_CPU_USE)

_CPU_HEAT: Choice = ((*_CPU_POWER, C.LOG_POWER), _CPU_POWER, _POWER, _CPU_USE)
_GPU_SHARE: Choice = (_GPU_POWER, (*_GPU_USE, *_CPU_USE), (C.GPU_RISE, *_CPU_USE), (C.GPU_RISE,))
_GPU_HEAT: Choice = (
    _GPU_POWER,
    (*_GPU_USE, *_POWER),
    (*_POWER, C.CPU_RISE, *_CPU_USE),
    (*_POWER, C.CPU_RISE),
    _POWER,
    _GPU_USE,
)

_CPU = Relation(C.CPU_RISE, _CPU_HEAT, (_GPU_SHARE,), 20, common_shift=5, varies_by_job=True)
_GPU = Relation(C.GPU_RISE, _GPU_HEAT, (), 2, common_shift=5, varies_by_job=True)

RELATIONS = {
    # Where parts are not metered, their temperatures witness the work that load does not show.
    Model.POWER: Relation(
        C.POWER,
        ((C.CPU_POWER,), (*_CPU_USE, C.CPU_RISE, C.SURGE), (C.CPU_RISE, C.SURGE), _CPU_USE),
        (
            ((C.GPU_POWER,), (C.GPU_USE, C.GPU_RISE), (C.GPU_RISE,), (C.GPU_USE,)),
            ((C.MEM_POWER,),),
            ((C.FAN_EFFORT,),),
        ),
        varies_by_job=True,
    ),
    Model.IDLE: Relation(C.IDLE_POWER),
    Model.OUTLET: Relation(C.OUTLET_POWER, ((C.POWER,),)),
    Model.INLET: Relation(C.LOCAL_INLET),
    Model.CPU: _CPU,
    Model.TOP_CPU: _CPU._replace(target=C.TOP_CPU_RISE),
    Model.GPU: _GPU,
    Model.TOP_GPU: _GPU._replace(target=C.TOP_GPU_RISE),
    Model.FAN: Relation(C.LOG_FAN, (_POWER, (C.TOP_CPU_RISE,), ()), common_shift=0.5),
    Model.GPU_GAP: Relation(C.GPU_GAP, smoothing_min=2, varies_by_job=True),
    # Averaged over several jobs, a drift of a degree or two stands out.
    Model.SLOW_CPU: _CPU._replace(smoothing_min=240),
}


def choose_features(relation: Relation, available: set[int]) -> list[Channel] | None:
    chosen = [
        next((option for option in choice if available.issuperset(option)), None)
        for choice in (relation.needs, *relation.helps)
    ]
    if chosen[0] is None or relation.target not in available:
        return None
    return list(dict.fromkeys(channel for option in chosen for channel in option or ()))

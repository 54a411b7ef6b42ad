# How sensors become signals. docs/redfish-mapping.md explains each key.

# A name is split into lower-case words and numbers, then respelled, from the top down.
spellings:
  - ["", '^\d+( \d+)? (?=[a-z])']   # the sensor number in "02-CPU 1"
  - [psu, 'p s|ps|pws|(power|pwr) supply']
  - [pcie, 'pc ie|pci e|pci']
  - [system, 'sys(tem)? (board|brd)(?! \d)|systemboard(?! \d)|sys|server|platform|host|node']
  - [board, 'mb|mlb|bb|mobo|brd|(mother|main|base) ?board|systemboard']
  - [module, '(processor|proc) module|mod']
  - [gpu, 'xlr 8 r|gp gpu|video( slot)?|accelerator|accel|gfx']
  - [gpu \2, 'gpu (\d+) (proc|processor)']
  - [sxm, 'oam']
  - [cpu, 'processors?|proc|socket|skt|(p|^s)(?= \d)']
  - [board, 'cpu( \d+)? board']
  - [soc, 'so c']
  - [vr, 'vr[a-z]*|p?v(cc|dd|nn|pp|tt)[a-z]*|v ?(cpu|core|mem|soc)']
  - [cores, 'core( \d+)+']
  - [package, 'pkg|die|tdie|tctl']
  - [memory, 'mem|dram|dimm[a-z]*|ddr|hbm']
  - [temp, 'temperatures?|temps|tmp|thermal|therm|thrm|celsius|cel']
  - [power, 'pwr|pw|watts?|pin']
  - [inlet, 'intake|air in|ingress']
  - [exhaust, 'outlet|exit|air out|egress|exh']
  - [ambient, 'amb']
  - [front panel, 'fp|fpb|fcp|fio']
  - [front, 'frnt']
  - [rear, 'back']
  - [usage, 'util|utili[sz]ation|load']
  - [total, 'tot|overall']
  - [subsystem, 'sub system|aggregate']
  - [liquid, 'water|coolant|fluid|cdu|cold plate']
  - [margin, 'dts|mgn|mrgn|head ?room|t ?limit|limit|tj ?max|t ?control|t ?throttle|delta']
  # NVIDIA's second temperature of a GPU is its distance from throttling.
  - [gpu \2 margin, 'gpu (?:sxm )?(\d+) temp 1$']

# Words that say nothing about what is measured.
filler: [temp, power, sensor, sensors, sens, sen, snr, reading, value, consumption, consumed,
  monitor, control, meter, metrics, current, instant, instantaneous, percent, pct, embedded,
  primary, virtual, for, the, of, c, w, l, s]

# Words that name some other part or quantity. Even a guess stops at them.
foreign: [cpu, gpu, sxm, hgx, ubb, memory, psu, board, pcie, riser, slot, ocp, nic, lom, mezz, hba,
  raid, cx, bf, dpu, qsfp, osfp, sfp, switch, sw, retimer, plx, pch, bmc, fpga, cpld, vr, mos, regulator,
  soc, hsc, card, chipset, lan, aoc, hsbp, nvdimm, pmm, pmem, area, leak, ctrl, threshold, tdp,
  pdb, standby, stby, m, hdd, hd, ssd, nvme, drive, disk, storage, backplane, bp, battery, batt,
  fan, pump, liquid, margin, zone, inlet, exhaust, ambient, peripheral, system, io, output, out,
  max, min, peak, average, avg, cap, budget, capacity, allocated, status, state, fault, hot, over,
  prochot, throttle, target, setpoint, offset, rise]

# The unit of a sensor that states none. The first that fits its respelled name wins.
units:
  - [W, 'power']
  - [Cel, 'temp']
  - ["%", 'usage']
  - [RPM, 'rpm|tach|fan( \d+)+( [a-z]| front| rear| speed)*$']

# A signal's rules go from the best to the worst. A name fits a rule if `needs` is in it, `unless`
# is not, and it has no word beyond the filler, the signal's `words` and the rule's own.
signals:
  power_w:
    unit: W
    range: [1, 200000]
    limit: power_limit_w
    words: [system, chassis, total, input, in, ac, usage, blade, sled, tray]
    places: [own]
    not_contexts: [CPU, CPUSubsystem, GPU, GPUSubsystem, Memory, MemorySubsystem, Fan]
    rules:
      - {origins: [legacy, summary]}
      - origins: [legacy, summary]
        any_name: true
        unless: "cpu|gpu|sxm|hgx|memory|fan|psu \\d|pcie|storage|drive|disk|hdd|nvme|standby\
          |enclosure|margin"
      - {needs: 'system|total|chassis|blade|sled|tray', places: [own, part], unless: '\d'}
      - {needs: 'system|total|chassis|blade|sled|tray', words: [hsc, board]}
      - {unless: '\d', contexts: ["", Chassis, SystemBoard]}
      - {contexts: [Chassis], unknown_words: true, guess: true}

  cpu_power_w:
    unit: W
    combine: sum
    part: cpu
    range: [0.1, 20000]
    words: [cpu, module, system, board, total]
    rules:
      - {needs: 'cpu.*subsystem|subsystem.*cpu', unless: '\d', words: [subsystem]}
      - {needs: 'cpu \d', words: [package, input]}
      - {needs: cpu, words: [package]}
      - {contexts: [CPUSubsystem], origins: [legacy], unless: '\d', guess: true}

  mem_power_w:
    unit: W
    combine: sum
    range: [0.1, 20000]
    words: [memory, system]
    rules:
      - {needs: memory, unless: '\d', words: [subsystem, total], first: true}
      - {needs: memory, words: [cpu, total, subsystem]}
      - {contexts: [MemorySubsystem], origins: [legacy], unless: '\d', guess: true}

  gpu_power_w:
    unit: W
    combine: sum
    part: gpu|sxm
    range: [0.1, 100000]
    words: [gpu, sxm, hgx, ubb, module, system, slot, total]
    rules:
      - {needs: 'gpu.*subsystem|subsystem.*gpu', unless: '\d', words: [subsystem]}
      - {needs: 'gpu( sxm| slot)? \d', words: [pcie, input, gb]}
      - {needs: 'sxm \d', words: [gb]}
      - {needs: gpu, words: [chassis, pcie]}

  inlet_temp_c:
    unit: Cel
    range: [0.5, 99]
    limit: inlet_limit_c
    words: [system, chassis, cab, air, front, panel, left, right, center, r, blade, sled]
    places: [own, part, shared]
    not_contexts: &inside [PowerSupply, GPU, GPUSubsystem, StorageDevice, StorageBay,
      NetworkingDevice, VoltageRegulator, LiquidInlet, LiquidOutlet, Pump]
    rules:
      - {needs: inlet, words: [inlet, ambient]}
      - {needs: 'ambient|front panel', words: [ambient, board], unless: '(?<!panel )board'}
      - {needs: front, words: [io]}
      - {needs: 'inlet|ambient', contexts: [Intake, Room], words: [inlet, ambient],
        unknown_words: true, guess: true}
      # Some firmware calls every sensor that it has no context for an intake.
      - {contexts: [Intake, Room], words: [t, ts, in, room, external], unless: system, guess: true}

  exhaust_temp_c:
    unit: Cel
    range: [0.5, 110]
    words: [system, chassis, air, rear, left, right, center, r, blade, sled]
    not_contexts: *inside
    rules:
      - {needs: exhaust, words: [exhaust, fan, bay, ambient]}
      - {needs: exhaust, words: [exhaust, board]}
      - {needs: '^(temp )?(sens |system |chassis )?rear( temp)?$'}
      - {needs: exhaust, contexts: [Exhaust], words: [exhaust], unknown_words: true, guess: true}
      - {contexts: [Exhaust], words: [t, ts, out], unless: system, guess: true}

  cpu{n}_temp_c:
    unit: Cel
    combine: each
    part: cpu
    range: [0.5, 126]
    limit: cpu_limit_c
    words: [cpu, module, system, board]
    not_contexts: [VoltageRegulator, Memory, MemorySubsystem, PowerSupply]
    rules:
      - {needs: 'cpu.*package|package.*cpu', words: [package]}
      - {needs: cpu, words: [avg]}
      - {needs: cpu, words: [core, rem, max, diode, junction, tj, tsi, peci]}
      - {needs: cpu, words: [cores, dcm], hottest: true}
      - {needs: 'cpu.*soc|soc.*cpu|^soc', words: [soc], guess: true}
      - {needs: cpu, contexts: [CPU], unless: 'system|board', unknown_words: true, guess: true}
      - {contexts: [CPU], words: [t, ts, package, core], unless: 'system|board', guess: true}

  gpu{n}_temp_c:
    unit: Cel
    combine: each
    part: gpu|sxm
    range: [0.5, 126]
    limit: gpu_limit_c
    words: [gpu, sxm, hgx, ubb, module, system, slot, pcie, card]
    not_contexts: [VoltageRegulator, Memory, MemorySubsystem, PowerSupply]
    rules:
      - {needs: gpu, words: [gb, core, package, asic, chip]}
      - {needs: sxm, words: [gb, core, package, asic, chip]}
      - {needs: 'gpu|sxm', words: [max, edge, junction, hotspot, hot, spot]}
      - {contexts: [GPU, Accelerator], unless: system, unknown_words: true, guess: true}

  # Lenovo gives a GPU's temperature as that of its slot, and does not say which slots those are.
  pcie{n}_temp_c:
    unit: Cel
    combine: each
    part: pcie
    range: [0.5, 126]
    stands_in_for_gpus: true
    rules:
      - {needs: '^pcie \d+ temp$', words: [pcie]}

  fan{n}_rpm: &fans
    unit: RPM
    combine: each
    range: [0, 100000]
    rules:
      - {any_name: true, unless: 'pump|pwm|duty|target|setpoint|max|min|average|avg|status'}

  fan{n}_pct: &fans_in_percent
    unit: "%"
    combine: each
    range: [0, 100]
    rules:
      - any_name: true
        needs: fan
        unless: 'pump|pwm|duty|target|setpoint|max|min|average|avg|status|power'

  enclosure_fan{n}_rpm: {<<: *fans, places: [shared]}
  enclosure_fan{n}_pct: {<<: *fans_in_percent, places: [shared]}

  cpu_util_pct:
    unit: "%"
    combine: mean
    part: cpu
    range: [0, 100]
    words: [cpu, usage, system, total]
    rules:
      - {needs: 'cpu.*usage|usage.*cpu', unless: '\d', first: true}
      - {needs: 'cpu.*usage|usage.*cpu'}

  gpu_util_pct:
    unit: "%"
    combine: mean
    part: gpu
    range: [0, 100]
    words: [gpu, sxm, hgx, slot, usage, system, total]
    rules:
      - {needs: 'gpu.*usage|usage.*gpu'}

  # A BMC sees how busy the memory bus is. That is not mem_used_pct.
  mem_util_pct:
    unit: "%"
    range: [0, 100]
    words: [memory, usage, system, bus]
    rules:
      - {needs: 'memory.*usage|usage.*memory'}

# Readings in vendors' own fields, in a resource or in the members of a collection. The last step
# may be a pattern. The sensor's name is the member's Id, then `name` or else the field's.
oem_fields:
  - {pointer: "/Oem/Hpe/SystemUsage/CPU?Power", unit: W}
  - {pointer: /Oem/Hpe/SystemUsage/CPUUtil, unit: "%"}
  - {pointer: /Oem/Hpe/SystemUsage/MemoryBusUtil, unit: "%"}
  - {pointer: /Oem/Hpe/PowerMetric/*Watts, unit: W}
  - {pointer: /PowerDetail/-1/*Watts, unit: W}
  - {pointer: /PowerDetail/-1/CpuUtil, unit: "%"}
  - {pointer: /PrimaryGPUTemperatureCelsius, unit: Cel, name: Temp}
  - {pointer: /PowerConsumptionmW, unit: W, name: Power, scale: 0.001}
oem_links:   # in a System, or in Power
  - /Oem/Hpe/Links/FastPowerMeter
  - /Oem/Hp/links/FastPowerMeter
  - /Links/Oem/Dell/DellGPUSensorCollection
oem_health:
  - /Oem/Hpe/AggregateHealthStatus/Storage/Status/Health
  - /Oem/Hpe/AggregateHealthStatus/Memory/Status/Health
  - /Oem/Hpe/AggregateHealthStatus/SmartStorageBattery/Status/Health
  - /Oem/Dell/DellSystem/StorageRollupStatus
  - /Oem/Dell/DellSystem/BatteryRollupStatus
report_labels: [/Oem/Dell/ContextID, /Oem/Dell/FQDD]
report_scales:
  - ['^Video\..* PowerConsumption$', 0.001]   # Dell gives a GPU's power in milliwatts

# Systems that are part of another, and chassis by their ChassisType.
helper_systems: '(?i)hgx|ubb|gpu|dpu|bluefield|accelerator'
part_chassis: [Card, Component, Module, Zone, StorageEnclosure, Expansion, Sidecar, HeatExchanger]
shared_chassis: [Enclosure, Rack, RackGroup, Row, Pod, ImmersionTank]

# Not worth a request, going by the last step of the URL.
dull_sensors: '(?i)^(volt|voltage|current|amp|energy|status)_|(voltage|current|energy)(_?\d+)?$|coreutil'
dull_reports: '(?i)nic|^fc|port|smart|storage|serial|log|health|stats$|statistics|hour'

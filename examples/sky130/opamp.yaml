# python -m orchestrator kit sky130
# python -m orchestrator env=circuit env.file=examples/sky130/opamp.yaml algo=ppo
# Every key is described in docs/own_circuits.md and docs/kits.md.
netlist: opamp.cir

amplifier:
  subcircuit: opamp
  pins: [ground, supply, minus, plus, output, {current: 5u}]
  supply: 1.8
  common_mode: 55%
  load: 2p

parameters:
  w_in: [1, 40]
  l_in: [0.25, 2]
  w_load: [1, 40]
  l_load: [0.25, 2]
  w_tail: [1, 40]
  w_drive: [2, 80]
  w_sink: [2, 80]
  side: [8, 50]
  l_zero: [1, 40]

specs:
  gain: {at_least: [60 dB, 75 dB]}
  ugbw: {at_least: [5MHz, 40MHz]}
  phm: {at_least: [55, 70]}
  # A quarter more than the least that a search finds for the other specs.
  power: {at_most: {times_least: 1.25}}

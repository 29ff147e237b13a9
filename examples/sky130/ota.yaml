# python -m orchestrator kit sky130
# python -m orchestrator size env=circuit env.file=examples/sky130/ota.yaml yield=99% least=area
# docs/sign_off.md explains the yield, and docs/own_circuits.md every key.
netlist: ota.cir

amplifier:
  subcircuit: ota
  pins: [ground, supply, minus, plus, output, {current: 5u}]
  supply: 1.8
  common_mode: 55%
  load: 1p

parameters:
  w_in: [1, 40]
  l_in: [0.25, 2]
  w_load: [1, 40]
  l_load: [0.25, 2]
  w_tail: [1, 40]

specs:
  gain: {at_least: 36 dB}
  ugbw: {at_least: 10MHz}
  phm: {at_least: 60}
  offset: {at_most: 6mV}
  ibias: {at_most: 30uA}
  saturation: {at_least: 100mV}

netlist: ota.spice

amplifier:
  subcircuit: ota
  pins: [ground, supply, minus, plus, output, {current: 5u}]
  supply: 3.3
  common_mode: 55%
  load: 1p

parameters:
  w_in: [1u, 40u]
  l_in: [0.5u, 2u]
  w_load: [1u, 40u]
  l_load: [0.5u, 2u]
  w_tail: [1u, 40u]

specs:
  gain: {at_least: 40 dB}
  ugbw: {at_least: 10MHz}
  phm: {at_least: 60}
  offset: {at_most: 6mV}
  ibias: {at_most: 30uA}
  saturation: {at_least: 100mV}

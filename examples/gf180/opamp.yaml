# python -m orchestrator kit gf180
# python -m orchestrator env=circuit env.file=examples/gf180/opamp.yaml algo=ppo
# Every key is described in docs/own_circuits.md and docs/kits.md.
netlist: opamp.cir

amplifier:
  subcircuit: opamp
  pins: [ground, supply, minus, plus, output, {current: 5u}]
  supply: 3.3
  common_mode: 55%
  load: 2p

parameters:
  w_in: [1u, 40u]
  l_in: [0.5u, 2u]
  w_load: [1u, 40u]
  l_load: [0.5u, 2u]
  w_tail: [1u, 40u]
  w_drive: [2u, 80u]
  w_sink: [2u, 80u]
  side: [8u, 50u]
  l_zero: [1u, 40u]

specs:
  gain: {at_least: [75 dB, 90 dB]}
  ugbw: {at_least: [5MHz, 30MHz]}
  phm: {at_least: [55, 70]}
  # A quarter more than the least that a search finds for the other specs.
  power: {at_most: {times_least: 1.25}}

# Each corner names a section for the transistors, the resistors and the capacitors.
corners:
  - process: [tt, ss+res_ss+mimcap_ss, ff+res_ff+mimcap_ff]

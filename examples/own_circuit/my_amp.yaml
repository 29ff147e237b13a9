# python -m orchestrator env=circuit env.file=examples/own_circuit/my_amp.yaml
# Every key is described in docs/own_circuits.md.
netlist: my_amp.cir

# Each is a .param of the netlist, with its range.
parameters:
  w_in: [1u, 50u]
  l_in: [0.15u, 0.5u]
  w_load: [1u, 50u]
  w_tail: {low: 1u, high: 30u, step: 0.05u}

# One value is a fixed target. With [low, high] the agent learns every target in between.
specs:
  gain: {at_least: [28 dB, 36 dB]}
  ugbw: {at_least: [20MHz, 150MHz]}
  phm: {at_least: 75}
  vout: {within: [0.6, 0.75]}
  # A quarter more than the least that a search finds for the other specs.
  ibias: {at_most: {times_least: 1.25}}

format: 1
netlist: ota.cir
models: generic.lib

parameters:
  w_in: &width {low: 0.5u, high: 100u, step: 0.05u}
  w_tail: *width
  w_sink: *width
  w_ncas: *width
  w_pcas: *width
  w_mirror: *width
  w_nbias: &bias {low: 0.2u, high: 5u, step: 0.01u}
  w_pbias: *bias

watch: [x1.tail, x1.right, x1.topr, out]

specs:
  gain: {at_least: [50 dB, 66 dB]}
  ugbw: {at_least: [20MHz, 300MHz]}
  phm: {at_least: [60, 80]}
  ibias: {at_most: {times_least: 1.25}}

sets:
  frontier:

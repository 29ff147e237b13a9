format: 1
netlist: tia.cir
models: generic.lib

parameters:
  wn: {low: 1u, high: 100u, step: 0.05u}
  wp: {low: 1u, high: 100u, step: 0.05u}
  rf: {low: 1k, high: 50k, step: 10}
  cf: {low: 0.5f, high: 100f, step: 0.1f}

noise_band: [100kHz, 10GHz]
settle_within: 1%

specs:
  gain: {measure: transimpedance, at_least: [2k, 20k]}
  bandwidth: {at_least: [200MHz, 2GHz]}
  settling: {at_most: [0.5ns, 5ns]}
  noise: {measure: input_noise, at_most: [50nA, 400nA]}
  ibias: {at_most: {times_least: 1.25}}

sets:
  frontier:

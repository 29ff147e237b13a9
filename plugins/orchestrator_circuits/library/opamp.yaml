format: 1
netlist: opamp.cir
models: generic.lib

parameters:
  mp1: {low: 1, high: 99, step: 1, start: 34}
  mn1: {low: 1, high: 99, step: 1, start: 34}
  mp3: {low: 1, high: 99, step: 1, start: 34}
  mn3: {low: 1, high: 99, step: 1, start: 34}
  mn4: {low: 1, high: 99, step: 1, start: 34}
  mn5: {low: 1, high: 99, step: 1, start: 15}
  cc: {low: 0.1p, high: 9.9p, step: 0.1p, start: 2.1p}

output: out
supply: vdd
# The agent sees the DC voltages of these nodes.
watch: [bias, tail, mirror, out]

hints:
  # The output rests between the rails only while mp3/mp1 is near 2 mn5/mn3.
  balance: {mp3: 1, mp1: -1, mn5: -1, mn3: 1}
  # The Miller capacitor usually sets the dominant pole. With the weakest second stage the load
  # does, which takes less current where little gain is needed.
  # The first attempt keeps a strong second stage, or training may settle on the weak one for both.
  fallback: {after: 8, hold: {mn5: 1}, until_then_at_least: {mp3: 16}}

specs:
  gain: {measure: gain, goal: at_least}
  ugbw: {measure: unity_gain_frequency, goal: at_least}
  phm: {measure: phase_margin, goal: at_least}
  ibias: {measure: supply_current, goal: at_most}

sets:
  autockt:
    gain: {low: 200, high: 400}
    ugbw: {low: 1meg, high: 25meg}
    phm: {low: 60, high: 60}
    ibias: {low: 0.1m, high: 10m}
  frontier:
    gain: {low: 200, high: 600, log: true}
    ugbw: {low: 2meg, high: 80meg, log: true}
    phm: {low: 55, high: 70}
    ibias: {times_least: 1.25}

search_budget: 2meg

# env.pvt=true: nine corners, for a card with the sections tt, ss, ff, sf and fs.
format: 1
corners:
  - {process: tt}
  - {process: ss, supply: 90%, temperature: [-40, 125]}
  - {process: ff, supply: 110%, temperature: [-40, 125]}
  - {process: [sf, fs], supply: 90%, temperature: 125}
  - {process: [sf, fs], supply: 110%, temperature: -40}

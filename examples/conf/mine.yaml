defaults:
  - env: cartpole
  - size: small
  - _self_

algo:
  hidden_sizes: ["${size.width}", "${size.width}"]

_target_: ev_charging.simulator.SharedFeeder

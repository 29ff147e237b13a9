_target_: ev_charging.search.NumpyBackend

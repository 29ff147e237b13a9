_target_: ev_charging.search.CrossEntropy

# Every combination. An interval, or a key of the search such as n_trials, makes it a search.
params: null

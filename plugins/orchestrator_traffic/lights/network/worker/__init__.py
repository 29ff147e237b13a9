"""A user's network in libsumo. Only a SUMO worker imports these modules."""

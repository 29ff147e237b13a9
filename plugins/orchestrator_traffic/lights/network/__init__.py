"""`env=sumo_network`: reads a user's own SUMO scenario, and controls its lights."""

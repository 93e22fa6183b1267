"""Where to run it: devices, cores, hosts and signals."""

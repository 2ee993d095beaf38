"""One file per vendor behind one Protocol; leases; the memory gate."""

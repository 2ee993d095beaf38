"""Works out how a case would run on this machine, and whether it can."""

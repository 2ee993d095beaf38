"""The shortcuts, as a layer around `observe`: forks, shared engines and compile caches."""

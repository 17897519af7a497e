"""The preset scenarios, installed as `dcsim.presets`."""

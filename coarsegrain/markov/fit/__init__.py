"""The calibration of a small chain: fitting its rates so that it behaves as the full chain does.

| Module | Job |
|---|---|
| `calibration` | The objective and its minimisation. Start here |
| `flux_scaling` | The chains to choose from, which all have the right stationary masses |
| `aims`, `timescales` | The terms of the objective, each with its gradient |
| `trial`, `stepping` | One candidate chain, and how it is followed through time |
"""

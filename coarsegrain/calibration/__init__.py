"""Weights for the links between groups, fitted so that the small network responds as the full one does.

A group has one potential, so summing the links between groups shorts out all the resistance inside them. The
summed network is therefore several times too stiff. Calibration keeps its links and changes their weights.

- `network.py` is the small network, and solves it for any trial weights.
- `aims.py` says what can be asked of it: potentials, flows and resistances under given loads.
- `fit.py` is the one least-squares fit, for any mix of those aims.
- `rates.py` corrects the slowest rates afterwards.
- `loads.py` measures the full network's responses, which the aims hold as their targets.
- `weights.py` chooses the aims for diffusion, and `flows.py` those for steady flows.
- `splitting.py` chooses groups for which the fit does well.
- `comparison.py` tests a finished model.
- `exits.py` needs no fit: it corrects the weights between communities for the time to leave one.
- `one_way.py` calibrates a directed map.
"""

"""The rules that groups obey, enforced around any partitioner. `enforcer.py` gives the order of the steps."""

# The characters of Les Misérables, linked by the chapters that they share.
# Data: D. E. Knuth, The Stanford GraphBase (1993), as distributed with NetworkX.
load: data/les-miserables.csv
size: 16

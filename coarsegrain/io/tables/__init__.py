"""Tables, from text, workbooks, Parquet or DataFrames, and what they hold.

`text` turns a file into a `Table` of columns, with the help of `separator`, `comments`, `top` and `fields`.
`layout` then reads a table as a list of edges (`edges`), as a matrix (`matrix`) or as a trajectory.

Arrow takes long to import. `table`, `words` and `titles` do without it, and the other modules are imported
only when there is a table to read.
"""

"""An oracle for the rule of replay: a handler that waits behaves as if it had never stopped.

`generator` makes up a handler out of the statements in `programs`, and `interpreter` runs that handler on any `run`.
`reference` gives it a `run` that simply blocks at a wait. `play` puts it behind a real gateway, through one of the
`drivers`. Both meet the same `outside`, and `verdict` compares what they did there.
"""

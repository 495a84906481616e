"""Running a program.

`plan` orders a block's ops into steps: stretches, each of which is one network of the engine, and
the host's ops between them. Values never change, so a run's writes reach the scope only at its end.
"""

"""These commands run sweeps as Ray jobs.

They keep no state on the user's machine, so any machine that reaches the cluster can take over.
"""

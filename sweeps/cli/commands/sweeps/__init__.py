"""These commands write, plan, run and watch sweeps."""

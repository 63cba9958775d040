"""This package predicts what trials cost. One model serves the pilot's forecast, the order of trials and the time left.

`grid` indexes a plan's trials, `features` describes their configurations, and `regression` learns a cost from those
features. `model` joins the three. During a run, `schedule` feeds that model, and has `order` sort the queue. Before a
run, `sampling` chooses a pilot's trials, `pilot` runs them, and `amounts`, `needs` and `summary` make the forecast.
"""

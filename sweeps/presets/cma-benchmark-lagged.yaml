# Runs the baselines of cma-benchmark that use the time order of the Arctic data.
name: cma-benchmark-lagged
seeds: 3
datasets:
  - {table: arctic_sea_ice}
methods:
  - {method: [notears, dag_gnn], lags: 1}
  - {method: tcdf}

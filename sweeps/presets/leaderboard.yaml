# Ranks every built-in method on real tables, published networks and standard simulations. Its results are included.
# To rank your own method, write a spec that has `extends: leaderboard` and your own `methods`.
name: leaderboard
leaderboard: true
seeds: 3
datasets:
  - {tables: real}
  # The tables of at most 10 columns and 1,500 rows also run with controls.
  - table: [auto_mpg, concrete_strength, crop_insurance_trial, dairy_prices, irma_yeast, it_message_queue,
            it_storm_ingestion, job_search_trial, job_training_trial, keeley_fire_plants, lake_washington,
            theme_park_waits]
    controls: {decoys: 2, planted: 3}
  # These are the networks of at most 60 nodes. On the larger ones, PC and its relatives can take hours.
  - graph: [asia, cancer, earthquake, survey, sachs_network, child, insurance, alarm, hailfinder,
            permafrost, electrolyser_safety, water_weeds, pipe_corrosion, marine_park]
    simulate: {mechanism: network, rows: 1500}
  # Each simulation has graphs of its own, so that none is tuned on another's. `per_node` hides the order of variances.
  - name: gaussian_er_10
    graph: {random: {kind: erdos_renyi, nodes: 10, edges: 10}}
    simulate: &gaussian {weights: {kind: signed}, scale: per_node}
  - {name: gaussian_er_20, graph: {random: {kind: erdos_renyi, nodes: 20, edges: 40}}, simulate: *gaussian}
  - {name: gaussian_sf_20, graph: {random: {kind: scale_free, nodes: 20, edges: 40}}, simulate: *gaussian}
  - name: gumbel_er_10
    graph: {random: {kind: erdos_renyi, nodes: 10, edges: 20}}
    simulate: &gumbel {weights: {kind: signed}, noise: {kind: gumbel}, scale: per_node}
  - {name: gumbel_sf_20, graph: {random: {kind: scale_free, nodes: 20, edges: 20}}, simulate: *gumbel}
  - name: exponential_sf_10
    graph: {random: {kind: scale_free, nodes: 10, edges: 20}}
    simulate: &exponential {weights: {kind: signed}, noise: {kind: exponential}, scale: per_node}
  - {name: exponential_er_20, graph: {random: {kind: erdos_renyi, nodes: 20, edges: 20}}, simulate: *exponential}
  - name: gp_er_10
    graph: {random: {kind: erdos_renyi, nodes: 10, edges: 15}}
    simulate: &gp {mechanism: gp, scale: per_node}
  - {name: gp_sf_15, graph: {random: {kind: scale_free, nodes: 15, edges: 15}}, simulate: *gp}
  - name: additive_er_15
    graph: {random: {kind: erdos_renyi, nodes: 15, edges: 30}}
    simulate: &additive {mechanism: gp_additive, scale: per_node}
  - {name: additive_sf_10, graph: {random: {kind: scale_free, nodes: 10, edges: 10}}, simulate: *additive}
  - name: mlp_er_15
    graph: {random: {kind: erdos_renyi, nodes: 15, edges: 15}}
    simulate: &mlp {mechanism: mlp, weights: {kind: signed}, scale: per_node}
  - {name: mlp_sf_10, graph: {random: {kind: scale_free, nodes: 10, edges: 15}}, simulate: *mlp}
priors:
  own: {source: folder}
  expert: {source: simulated_expert, precision: 0.7, recall: 0.7, errors: llm_like, skip_unfit: true}
# The first value of each list is the default. A method is tuned over at most five settings.
methods:
  - {method: [pc, fci, anm, granger], alpha: &alphas [0.05, 0.0001, 0.001, 0.01, 0.1]}
  - method: pc
    label: pc_kci
    test: kci
    alpha: *alphas
    only: [gp_er_10, gp_sf_15, additive_er_15, additive_sf_10, mlp_er_15, mlp_sf_10]
  # CD-NOD's default test, KCI, takes too long on the tables of 7,000 rows.
  - {method: cdnod, test: mixed, alpha: *alphas}
  # LPCMCI's time grows exponentially. It gets tigramite's default of one lag, and not the two wide series.
  - method: lpcmci
    max_lag: 1
    alpha: *alphas
    only: [dairy_prices, it_message_queue, it_storm_ingestion, it_web_server]
  - {method: pcmci_plus, alpha: [0.01, 0.0001, 0.001, 0.05, 0.1]}
  - {method: [ges, gies, hc], penalty: [1, 0.5, 2, 4, 8]}
  - {method: [flop, gfci], penalty: [2, 0.5, 1, 4, 8]}
  - {method: [boss, grasp], penalty: [4, 0.5, 1, 2, 8]}
  - {method: [ica_lingam, direct_lingam, var_lingam]}
  - {method: rcd, normality_alpha: [0.01, 0.5, 1]}
  - {method: [cam, score], alpha: [0.001, 0.000001, 0.0001, 0.01, 0.05]}
  - {method: [notears, dagma, golem, dag_gnn], threshold: &thresholds [0.3, 0.05, 0.1, 0.2, 0.5]}
  - method: notears
    label: dynotears
    lags: 3
    threshold: *thresholds
    only: &series [dairy_prices, it_message_queue, it_storm_ingestion, it_web_server, petshop_latency, uk_covid]
  - {method: tcdf, significance: [0.8, 0.5, 0.7, 0.9, 1], only: *series}
  - {method: calibrated, prior: [null, own, expert], edge_threshold: [null, 0.2, 0.35, 0.5, 0.7]}
  - {method: pc_prior, prior: &priors [own, expert], alpha: *alphas}
  # Without a limit on depth, its 50 runs of PC take many minutes on the larger networks.
  - {method: prior_average, prior: *priors, max_depth: 2, edge_threshold: [0.5, 0.3, 0.4, 0.6, 0.7]}
  # The agent reads a language model's stored answers, so that the preset needs no LLM. It fits a model to every graph
  # that it tries, so it gets linear models and only the tables of numbers.
  - method: cma
    prior: own
    global_phase: false
    fit: linear
    only: [arctic_sea_ice, auto_mpg, concrete_strength, crop_insurance_trial, danube_floods, hiv_incentive_trial,
           irma_yeast, job_search_trial, job_training_trial, keeley_fire_plants]
  - {method: prior_only, prior: *priors, prior_threshold: [0.5, 0.2, 0.3, 0.4, 0.7]}
  - {method: [empty, random, var_sort, true_cpdag]}
limits: {trial_seconds: 300}
tracking: summaries

# Logistic growth: every size tends to 2, so the spread dies out.
#   headrace moments run logistic.yaml --plot
init_condition:
  mu: 1.0
  sigma: 0.1

qbmm:
  governing_dynamics: "4*x - 2*x**2"
  num_internal_coords: 1
  num_quadrature_nodes: 3
  method: qmom

advancer:
  method: RK23
  error_tol: 1e-6
  final_time: 2
  output_dir: results
  output_id: logistic

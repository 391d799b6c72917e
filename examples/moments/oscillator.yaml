# Damped oscillators with a spread of positions and velocities. The dynamics are linear, so four nodes are exact.
#   headrace moments run oscillator.yaml --plot
init_condition:
  mu: [1.1, 0.1]
  sigma: [0.1, 0.2]

qbmm:
  governing_dynamics: "-x - xdot"
  num_internal_coords: 2
  num_quadrature_nodes: 4
  method: chyqmom

advancer:
  method: RK23
  error_tol: 1e-6
  final_time: 15
  num_steps_write: 10
  output_dir: results
  output_id: oscillator

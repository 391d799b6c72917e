# A fast jet of particles wraps round the periodic grid, runs through a slow one and goes on as if it were alone.
#   headrace moments run jets.yaml --plot
qbmm:
  num_internal_coords: 3
  num_quadrature_nodes: 27
  method: chyqmom

domain:
  flow: yes
  num_points: 402  # 400 cells and two ghosts
  grid_extents: [0, 1]

advancer:
  method: RK2
  time_step: 0.001
  final_time: 0.6
  num_steps_write: 120
  output_dir: results
  output_id: jets

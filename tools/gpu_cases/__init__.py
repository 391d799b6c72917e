"""Small cases that between them launch every GPU kernel. tools/sanitize_gpu.py runs them."""

from gpu_cases import ad, eigh, gpu_arrays, kernel, moments, operators, period

PARTS = {
    f"{module.__name__.rpartition('.')[2]}-{name}": part
    for module in (eigh, operators, kernel, period, ad, moments, gpu_arrays)
    for name, part in module.PARTS.items()
}

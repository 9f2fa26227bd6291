from functools import partial

import jax

# Most programs here run once on tiny inputs, so optimising them would dominate the tests' time.
compile_quickly = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})

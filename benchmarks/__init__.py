import os

# PyTorch makes the operands and runs some of the peers, so JAX must not take the whole card.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

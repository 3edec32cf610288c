"""The PyTorch functions: input checks, operators, and a backend for each device."""

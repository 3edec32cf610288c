"""Reduce each `metric` to a step cost that the kernel implements."""

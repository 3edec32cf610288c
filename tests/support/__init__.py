"""Simulators, oracles and helpers that several test modules use."""

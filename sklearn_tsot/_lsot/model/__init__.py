"""The components of the LS-OT model, and their joint likelihood."""

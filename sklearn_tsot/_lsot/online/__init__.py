"""Online use of a fitted model: input history, filtering and forecasting."""

"""Time scaling, imputation and outlier detection for the inputs."""

"""Jobs that join the other packages: the demo, backtests, evaluation, export and running the services."""

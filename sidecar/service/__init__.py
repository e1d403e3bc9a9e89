"""The running sidecar. `stages` has the path of a trace and of a verdict, and `wiring` all that runs."""

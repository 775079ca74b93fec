"""Runs cells in Jupyter kernels, for the SDK e2b-code-interpreter. It lives in the guest."""

"""The bridge to lm-eval, in both directions: these tasks in its loop, and these adapters as its models."""

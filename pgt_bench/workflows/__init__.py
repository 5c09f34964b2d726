"""Top-level operations. Each only joins the layers below."""

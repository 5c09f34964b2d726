"""Times pgt-bench beside its peers. See docs/reference/performance.md."""

"""Questions on one rendered view of a furnished room."""

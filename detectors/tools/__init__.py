"""Commands that study data, heads or finished runs. Each has its computation and its report."""

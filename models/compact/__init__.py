"""The network of the bundled model: it tracks the voices, selects the lead, and then computes a mask."""

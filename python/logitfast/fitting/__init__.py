"""From checked options and opened data to a result, with a module for each kind of model."""

"""Judge whether outputs are close enough."""

"""Drawing results: plots and the HTML page."""

"""The HTML report and the notebook plots."""

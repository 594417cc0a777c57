"""The plotly figures that `Plots` gives."""

"""Writes the report as one HTML file. `report.js` and `report.css` are built from `web/`."""

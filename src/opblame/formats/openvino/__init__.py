"""OpenVINO's graphs, from its XML files or from its Python objects."""

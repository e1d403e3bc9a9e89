"""Every vendor's rules: one module for each convention of span attributes, and the shapes that they share."""

"""Takes OTLP requests, keeps their spans on disk, and gathers them into traces."""

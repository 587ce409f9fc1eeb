"""What all importers share. Each replays its model on one symbolic row, and a `Tracer` notes the units and edges."""

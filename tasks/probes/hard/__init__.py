"""The four probes, in their own formats, on twins that differ in positions and colors."""
